"""An optimizer step of SFT, ours against ms-swift's, on the same examples with the paper's LoRA."""

import os
import pickle
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks import swift
from benchmarks.shapes import Shape, Work, model_folder, paper_shaped
from benchmarks.timing import Steps, peak_gigabytes, print_result, timed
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
        settings = SftSettings(batch_size=batch, precision="bfloat16", gradient_checkpointing=shape == "7b")
        with tempfile.TemporaryDirectory() as name:
            model, folder = model_folder(shape), Path(name)
            work = paper_shaped(model, steps * batch, folder)
            ours = _ours_apart(model, work, settings, folder)
            print(f"{shape}, sc-ray: {ours}", flush=True)
            if alone:
                continue
            theirs = swift.train(model, work, settings, swift_batch, folder, swift_options.split())
        print(
            f"{shape}, {swift.NAME}: {theirs}\n"
            f"{shape}: {theirs.step_seconds / ours.step_seconds:.2f} times as fast"
        )
        # Each side draws its own LoRA weights and dropout, so the gradients agree only in size.
        if (
            abs(ours.loss / theirs.loss - 1) > 0.02
            or abs(ours.gradient_norm / theirs.gradient_norm - 1) > 0.25
        ):
            raise SystemExit("The two trainers disagree on the first step.")
    if not alone:
        print_result(ours.step_seconds, theirs.step_seconds, swift.NAME)


def _ours_apart(model: Path, work: Work, settings: SftSettings, folder: Path) -> Steps:
    """In a process of its own, for its peak memory."""
    (folder / "job").write_bytes(pickle.dumps((model, work, settings)))
    gigabytes = peak_gigabytes([sys.executable, "-m", __name__, folder], os.environ, folder / "log.txt")
    return Steps(*pickle.loads((folder / "result").read_bytes()), gigabytes)


def _ours(model: Path, work: Work, settings: SftSettings, folder: Path) -> tuple[list[float], float, float]:
    """The loop's own step. Every clip is new, so the encoder's cache saves nothing."""
    from sc_ray.model.base import Weights
    from sc_ray.model.ears import Ears
    from sc_ray.model.prompts import Prompter
    from sc_ray.runtime.shards import shards_of
    from sc_ray.runtime.weights import default_device
    from sc_ray.training.learner import Learner
    from sc_ray.training.lessons import Lesson
    from sc_ray.training.sft import labelled_branch, sft_loss

    os.environ.update(
        RANK="0", WORLD_SIZE="1", LOCAL_RANK="0", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo"
    )
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, init_method=f"file://{folder}/meeting", rank=0, world_size=1)
    learner = Learner(Weights(str(model)), settings, 0, default_device())
    prompter = Prompter(learner.thinker, Ears(learner.thinker), work.system)
    lessons = [Lesson(pair, {reply: 1}) for pair, reply in zip(work.pairs, work.replies, strict=True)]

    def update(step: int, batch: list[Lesson]) -> tuple[float, float]:
        branches = [labelled_branch(prompter, lesson, settings) for lesson in batch]
        return learner.update(step, sft_loss, branches, settings.learning_rate)

    batches = enumerate(shards_of(lessons, settings.batch_size), 1)
    results, seconds = zip(*(timed(lambda item=item: update(*item)) for item in batches), strict=True)
    return list(seconds), *results[0]


if __name__ == "__main__":
    scratch = Path(sys.argv[1])
    (scratch / "result").write_bytes(
        pickle.dumps(_ours(*pickle.loads((scratch / "job").read_bytes()), scratch))
    )
