"""What the training workers are given and what they report. All of it loads without torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sc_ray.data.pairs import Pair
from sc_ray.data.tables import Record
from sc_ray.judges.instructions import Instructions
from sc_ray.model.base import Weights
from sc_ray.runtime.store import Store
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import AnyTrainSettings, RlSettings, TrainSettings

METRICS = "metrics.jsonl"


@dataclass(frozen=True)
class TeacherModel:
    name: str
    weights: Weights
    instructions: Instructions
    privileged: bool


@dataclass(frozen=True)
class Job:
    name: str
    """The judge's."""
    weights: Weights
    instructions: Instructions
    lessons: list[Lesson]
    """With none, the model is judged and saved as it is."""
    dev_pairs: list[Pair]
    dev_votes: pd.DataFrame
    settings: AnyTrainSettings
    store: Store
    folder: str
    identity: str
    """A checkpoint is resumed only by a job with the same one."""
    teachers: Sequence[TeacherModel] = ()

    @property
    def seed(self) -> int:
        [seed] = self.settings.seeds
        return seed


@dataclass(frozen=True)
class Started:
    steps: int
    done: int
    """The steps that a checkpoint holds."""
    skipped: dict[str, str]
    """Why each lesson that cannot be trained on was left out, by pair_id."""
    device: str


Event = Started | Record
"""After `Started`, each step's metrics."""


def batches(lessons: list[Lesson], seed: int, settings: TrainSettings) -> list[list[Lesson]]:
    """The lessons of each step: every epoch in a new seeded order, the last one cut to its fraction.

    A lesson that can be swapped changes sides each epoch, from a side drawn at random.
    For RL, a step's own lessons are followed by others at random, which resampling may need.
    """
    first_side = np.random.default_rng(seed).integers(2, size=len(lessons))
    order = [
        (lessons[number].swapped if (first_side[number] + epoch) % 2 else None) or lessons[number]
        for epoch in range(math.ceil(settings.epochs))
        for number in np.random.default_rng([seed, epoch]).permutation(len(lessons))
    ][: math.ceil(settings.epochs * len(lessons))]
    starts = range(0, len(order), settings.batch_size)[: settings.max_steps]
    spare = settings.resamples * settings.batch_size if isinstance(settings, RlSettings) else 0
    random = np.random.default_rng([seed, len(order), spare])
    return [
        order[at : at + settings.batch_size] + [order[n] for n in random.integers(len(order), size=spare)]
        for at in starts
    ]


def learning_rate(step: int, steps: int, settings: TrainSettings) -> float:
    """A linear warm-up, then cosine decay or none. Steps count from 1, and none has a rate of 0."""
    warmup = math.ceil(settings.warmup_fraction * steps)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    if not settings.cosine_decay:
        return settings.learning_rate
    return settings.learning_rate * (1 + math.cos(math.pi * (step - warmup - 1) / (steps - warmup))) / 2
