"""An optimizer step of SFT, ours against ms-swift's, on the same examples with the paper's LoRA."""

import tempfile
from pathlib import Path

from benchmarks import swift
from benchmarks.shapes import Shape, Work, model_folder, paper_shaped
from benchmarks.steps import apart, lone_learner, timed_steps
from benchmarks.timing import print_result
from sc_ray.runtime.shards import shards_of
from sc_ray.training.settings import SftSettings


def sft(
    shapes: tuple[Shape, ...] = ("small", "wide"),
    steps: int = 3,
    batch: int = 8,
    swift_batch: int = 1,
    swift_options: str = "",
    alone: bool = False,
) -> None:
    """The first step warms up and is not timed. The last shape is the headline.

    `batch` is one GPU's share of the paper's 64. ms-swift runs `swift_batch` examples in a forward.
    `alone` leaves ms-swift out, for a machine that cannot install it.
    """
    for shape in shapes:
        settings = SftSettings(batch_size=batch, gradient_checkpointing=shape == "7b")
        with tempfile.TemporaryDirectory() as name:
            model, folder = model_folder(shape), Path(name)
            work = paper_shaped(model, steps * batch, folder)
            ours = apart(folder, _ours, model, work, settings, folder)
            print(f"{shape}, sc-ray: {ours}", flush=True)
            if alone:
                continue
            theirs = swift.sft(model, work, settings, swift_batch, folder, swift_options.split())
        print(
            f"{shape}, {swift.NAME}: {theirs}\n"
            f"{shape}: {theirs.step_seconds / ours.step_seconds:.2f} times as fast"
        )
        ours.require_agreement(theirs, loss=0.02)
    if not alone:
        print_result(ours.step_seconds, theirs.step_seconds, swift.NAME)


def _ours(model: Path, work: Work, settings: SftSettings, folder: Path) -> list[dict]:
    """The loop's own step. Every clip is new, so the encoder's cache saves nothing."""
    from sc_ray.model.ears import Ears
    from sc_ray.model.prompts import Prompter
    from sc_ray.training.sft import Supervision

    learner = lone_learner(model, settings, folder)
    objective = Supervision(learner, Prompter(learner.thinker, Ears(learner.thinker), work.system), settings)
    return timed_steps(
        lambda step, batch: objective.step(step, batch, settings.learning_rate),
        shards_of(work.lessons, settings.batch_size),
    )
