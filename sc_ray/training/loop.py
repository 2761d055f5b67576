"""The training loop that each worker runs. It needs a torch process group, and no Ray."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

import torch
import torch.distributed as dist
from safetensors.torch import load, save

from sc_ray.data.tables import Record
from sc_ray.judges.saved import save_judge
from sc_ray.judges.trained import TrainedCard
from sc_ray.model.ears import Ears
from sc_ray.model.prompts import Prompter
from sc_ray.model.vllm_engine import Host
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.training.align import align_projector
from sc_ray.training.checkpoints import Checkpoint, Checkpoints
from sc_ray.training.dev import card_on_dev
from sc_ray.training.group import gathered, is_first, share
from sc_ray.training.job import Event, Job, Started, batches, learning_rate
from sc_ray.training.learner import Learner
from sc_ray.training.lessons import Lesson
from sc_ray.training.metrics import MetricsLog
from sc_ray.training.opd import Distillation
from sc_ray.training.rl import Reinforcement
from sc_ray.training.sampler import Sampler
from sc_ray.training.settings import RlSettings, SftSettings
from sc_ray.training.sft import Supervision
from sc_ray.training.teacher import Teacher


class Objective(Protocol):
    """What sets the stages apart: where the replies come from, and the loss."""

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        """Why each cannot be trained on, or an empty text."""

    def step(self, step: int, lessons: Sequence[Lesson], rate: float) -> Record:
        """Update the weights, and return the step's metrics. Every worker is given the whole batch."""


def train(
    job: Job,
    device: torch.device,
    report: Callable[[Event], None],
    host: Host | None = None,
    teachers: Sequence[Teacher] = (),
) -> None:
    """Leaves the judge that is best on dev in the job's folder. Only the first worker reports and writes."""
    settings = job.settings
    learner = Learner(job.weights, settings, job.seed, device)
    ears = Ears(learner.thinker, job.store)
    objective = _objective(job, learner, ears, host, teachers)
    lessons, skipped = _usable(job, ears, objective)
    schedule = batches(lessons, job.seed, settings)
    steps = len(schedule)
    evaluations = {math.ceil(steps * n / settings.evaluations) for n in range(1, settings.evaluations + 1)}

    checkpoints = Checkpoints(job.folder, job.identity)
    so_far = checkpoints.latest()
    done = len(so_far.metrics)
    if done:
        learner.optimizer.restore(load(so_far.state))
    elif lessons and isinstance(settings, SftSettings) and settings.align_projector:
        align_projector(learner, ears, lessons, job.instructions.rubric)
    dist.barrier()  # All have read the checkpoint before the first replaces it.
    if is_first():
        log = MetricsLog(job.folder)
        log.write(so_far.metrics, now=True)
        _save_best(job, so_far)
        report(Started(steps, done, skipped, device.type))

    def evaluate(step: int) -> Record:
        card = card_on_dev(job, step, learner, ears, host)
        if is_first() and (so_far.best is None or card.dev.rank() >= so_far.best.dev.rank()):
            so_far.best, so_far.best_adapter = card, learner.snapshot().files()
            _save_best(job, so_far)
        return _figures(card)

    if not steps:
        evaluate(0)
    for step, batch in enumerate(schedule[done:], done + 1):
        began, rate = time.perf_counter(), learning_rate(step, steps, settings)
        row = {"step": step, **objective.step(step, batch, rate), "learning_rate": rate}
        row["seconds"] = time.perf_counter() - began
        so_far.metrics.append(row | evaluate(step) if step in evaluations else row)

        is_checkpoint = step in evaluations or step % settings.checkpoint_steps == 0
        so_far.state = save(learner.optimizer.state()) if is_checkpoint else b""
        if is_first():
            if is_checkpoint:
                checkpoints.save(so_far)
            log.write(so_far.metrics, now=is_checkpoint)
            report(so_far.metrics[-1])


def _objective(
    job: Job, learner: Learner, ears: Ears, host: Host | None, teachers: Sequence[Teacher]
) -> Objective:
    settings = job.settings
    prompter = Prompter(learner.thinker, ears, job.instructions.system_prompt, settings.max_tokens)
    if isinstance(settings, SftSettings):
        return Supervision(learner, prompter, settings)
    if isinstance(settings, RlSettings):
        return Reinforcement(Sampler(learner, prompter, job.instructions, settings, host))
    return Distillation(learner, prompter, job.instructions, settings, teachers, host)


def _save_best(job: Job, so_far: Checkpoint) -> None:
    if so_far.best:
        save_judge(f"{job.folder}/judge", so_far.best, job.weights.then(so_far.best_adapter).files())


def _figures(card: TrainedCard) -> Record:
    return {
        "dev_overall_accuracy": card.dev.overall_accuracy,
        "dev_macro_f1": card.dev.dimension_macro_f1,
        "dev_verdicts_only_accuracy": card.verdicts_only_dev and card.verdicts_only_dev.overall_accuracy,
    }


def _usable(job: Job, ears: Ears, objective: Objective) -> tuple[list[Lesson], dict[str, str]]:
    """Encode each clip on one worker, then find the lessons that cannot be trained on."""
    pairs = [*(lesson.pair for lesson in job.lessons), *job.dev_pairs] if ears.is_frozen else []
    for clip in share(list(dict.fromkeys(clip for pair in pairs for clip in pair.clips.values()))):
        with suppress(RowError):
            ears.hear(clip)
    ears.catch_up()
    dist.barrier()
    mine = share(list(enumerate(job.lessons)))
    sides = [(number, side) for number, lesson in mine for side in (lesson.swapped, lesson) if side]
    found = objective.faults([side for _, side in sides])
    faults = {number: fault for (number, _), fault in zip(sides, found, strict=True) if fault}
    faults = dict(sorted(gathered(faults).items()))
    if faults and len(faults) == len(job.lessons):
        raise UserError(f"No label can be trained on. The first: {faults[0]}")
    usable = [lesson for number, lesson in enumerate(job.lessons) if number not in faults]
    return usable, {job.lessons[number].pair.pair_id: fault for number, fault in faults.items()}
