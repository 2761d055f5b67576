"""The training loop that each worker runs. It needs a torch process group, and no Ray."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import torch
import torch.distributed as dist

from sc_ray.evaluation.agreement import Agreement, agreement
from sc_ray.judges.judge import Judgment, votes_table
from sc_ray.judges.labels import Example
from sc_ray.judges.replies import Replier
from sc_ray.judges.trained import BATCH_PAIRS
from sc_ray.model.adapter import adapter_files, attach_adapter
from sc_ray.model.ears import Ears
from sc_ray.model.prompts import Prompter
from sc_ray.model.thinker import load_thinker
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.shards import shards_of
from sc_ray.runtime.weights import fast_dtype
from sc_ray.training.job import Evaluated, Event, Job, Started, Stepped, batches, learning_rate
from sc_ray.training.sft import labelled_branch, sft_loss
from sc_ray.training.update import backward
from sc_ray.training.zero import Zero2

T = TypeVar("T")


def train(job: Job, device: torch.device, report: Callable[[Event], None]) -> None:
    """Only the first worker calls `report`."""
    settings, rubric = job.settings, job.instructions.rubric
    tell = report if dist.get_rank() == 0 else lambda event: None
    thinker = load_thinker(job.base, _dtype(settings.precision, device), device)
    torch.manual_seed(settings.seed)
    adapter = attach_adapter(
        thinker, settings.lora_rank, settings.lora_alpha, settings.lora_dropout, settings.train_projector
    )
    torch.manual_seed(
        settings.seed + dist.get_rank()
    )  # The same weights everywhere, but not the same dropout.
    if settings.gradient_checkpointing:
        thinker.model.model.gradient_checkpointing_enable({"use_reentrant": False})
    optimizer = Zero2([weight for weight in adapter.parameters() if weight.requires_grad], settings)
    ears = Ears(thinker, job.store)
    prompter = Prompter(thinker, ears, job.instructions.system_prompt)
    replier = Replier(thinker, job.instructions, job.store)

    examples, skipped = _usable_examples(job, ears, prompter)
    schedule = batches(len(examples), settings)
    checkpoints = {
        math.ceil(len(schedule) * n / settings.evaluations) for n in range(1, settings.evaluations + 1)
    }
    tell(Started(len(schedule), skipped))
    best: Agreement | None = None
    for step, batch in enumerate(schedule, 1):
        began = time.perf_counter()
        thinker.model.model.train()
        branches = [labelled_branch(prompter, rubric, examples[number]) for number in _share(batch)]
        loss = backward(thinker, optimizer, sft_loss, branches, settings.tokens_per_forward)
        _require_finite(loss, "loss", step)
        rate = learning_rate(step, len(schedule), settings)
        norm = optimizer.step(rate)
        _require_finite(norm, "gradient", step)
        tell(Stepped(step, loss, norm, rate, time.perf_counter() - began))

        if step in checkpoints:
            thinker.model.eval()
            dev = _judge_dev(job, replier)
            best = dev if best is None or dev.rank() >= best.rank() else best
            tell(Evaluated(step, dev, adapter_files(adapter, job.base) if best is dev else None))


def _dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return getattr(torch, precision)
    return fast_dtype(device)


def _share(items: list[T]) -> list[T]:
    return items[dist.get_rank() :: dist.get_world_size()]


def _gathered(mine: dict[str, T]) -> dict[str, T]:
    parts: list[dict[str, T]] = [{} for _ in range(dist.get_world_size())]
    dist.all_gather_object(parts, mine)
    return {key: value for part in parts for key, value in part.items()}


def _usable_examples(job: Job, ears: Ears, prompter: Prompter) -> tuple[list[Example], dict[str, str]]:
    """Encode each clip on one worker, then find the examples that cannot be trained on."""
    pairs = [*(example.pair for example in job.examples), *job.dev_pairs]
    for clip in _share(list(dict.fromkeys(clip for pair in pairs for clip in pair.clips.values()))):
        with suppress(RowError):
            ears.states(clip)
    dist.barrier()
    faults = {}
    for example in _share(job.examples):
        try:
            labelled_branch(prompter, job.instructions.rubric, example)
        except RowError as error:
            faults[example.pair.pair_id] = str(error)
    skipped = _gathered(faults)
    if len(skipped) == len(job.examples):
        raise UserError(f"No label can be trained on. The first: {next(iter(skipped.values()))}")
    return [example for example in job.examples if example.pair.pair_id not in skipped], skipped


def _judge_dev(job: Job, replier: Replier) -> Agreement:
    judgments: dict[str, Judgment] = {}
    for pairs in shards_of(_share(job.dev_pairs), BATCH_PAIRS):
        judgments.update(zip((pair.pair_id for pair in pairs), replier.judge(pairs), strict=True))
    return agreement(votes_table("dev", job.instructions.rubric, _gathered(judgments)), job.dev_votes)


def _require_finite(value: float, name: str, step: int) -> None:
    if not math.isfinite(value) or value < 0:  # DeepSpeed reports a gradient that overflowed as -1.
        raise UserError(f"The {name} is not finite at step {step}. Lower sft.learning_rate.")
