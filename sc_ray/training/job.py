"""What the training workers are given and what they report. All of it loads without torch."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sc_ray.data.pairs import Pair
from sc_ray.evaluation.agreement import Agreement
from sc_ray.judges.labels import Example
from sc_ray.judges.trained import Instructions
from sc_ray.runtime.store import Store
from sc_ray.training.settings import SftSettings


@dataclass(frozen=True)
class Job:
    base: str
    instructions: Instructions
    examples: list[Example]
    dev_pairs: list[Pair]
    dev_votes: pd.DataFrame
    settings: SftSettings
    store: Store


@dataclass(frozen=True)
class Started:
    steps: int
    skipped: dict[str, str]
    """Why each example that cannot be trained on was left out, by pair_id."""


@dataclass(frozen=True)
class Stepped:
    step: int
    loss: float
    gradient_norm: float
    learning_rate: float
    seconds: float


@dataclass(frozen=True)
class Evaluated:
    step: int
    dev: Agreement
    adapter: dict[str, bytes] | None
    """Given when this is the best checkpoint so far."""


Event = Started | Stepped | Evaluated


def batches(examples: int, settings: SftSettings) -> list[list[int]]:
    """The examples of each step: every epoch in a new seeded order, the last one cut to its fraction."""
    order = [
        np.random.default_rng([settings.seed, epoch]).permutation(examples)
        for epoch in range(math.ceil(settings.epochs))
    ]
    numbers = np.concatenate(order)[: math.ceil(settings.epochs * examples)].tolist()
    return [numbers[at : at + settings.batch_size] for at in range(0, len(numbers), settings.batch_size)]


def learning_rate(step: int, steps: int, settings: SftSettings) -> float:
    """A linear warm-up, then cosine decay. Steps count from 1, and none has a rate of 0."""
    warmup = math.ceil(settings.warmup_fraction * steps)
    if step <= warmup:
        return settings.learning_rate * step / warmup
    return settings.learning_rate * (1 + math.cos(math.pi * (step - warmup - 1) / (steps - warmup))) / 2
