"""Timing the steps of a training, in a process of its own for its peak memory."""

import os
import pickle
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
import torch.distributed as dist

from benchmarks.timing import timed
from sc_ray.training.settings import TrainSettings


@dataclass(frozen=True)
class Steps:
    rows: list[dict]
    """Each step's metrics. The first step is not counted in the times, unless it is the only one."""
    gigabytes: float

    @property
    def step_seconds(self) -> float:
        return self.mean("seconds")

    def mean(self, key: str) -> float:
        return fmean(row[key] for row in self.rows[1:] or self.rows)

    def require_agreement(self, other: "Steps", **tolerances: float) -> None:
        # Each side draws its own LoRA weights and dropout, so the gradients agree only in size.
        for key, tolerance in ({"gradient_norm": 0.25} | tolerances).items():
            if abs(self.rows[0][key] / other.rows[0][key] - 1) > tolerance:
                raise SystemExit(f"The two trainers disagree on the first step's {key}.")

    def __str__(self) -> str:
        first, each = self.rows[0], ", ".join(f"{row['seconds']:.2f}" for row in self.rows)
        parts = [key for key in first if key.startswith(("seconds_", "reply_tokens", "gpu_"))]
        return (
            f"{self.step_seconds:.2f} s a step ({each}), {self.gigabytes:.1f} GB, "
            + "".join(f"{key} {self.mean(key):.2f}, " for key in parts)
            + f"loss {first['loss']:.4g}, gradient norm {first['gradient_norm']:.4g}"
        )


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = Counter()

    @contextmanager
    def __call__(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.seconds[name] += time.perf_counter() - began


def timed_steps(update: Callable[[int, Sequence], dict], batches: Sequence[Sequence]) -> list[dict]:
    rows = []
    for step, batch in enumerate(batches, 1):
        row, seconds = timed(lambda step=step, batch=batch: update(step, batch))
        on_gpu = (
            {"gpu_gigabytes": torch.cuda.max_memory_reserved() / 1e9} if torch.cuda.is_available() else {}
        )
        rows.append(row | on_gpu | {"seconds": seconds})
    return rows


def join(rank: int, workers: int, folder: Path) -> None:
    """A process group on this machine's loopback interface."""
    os.environ.update(
        RANK=str(rank),
        WORLD_SIZE=str(workers),
        LOCAL_RANK="0",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )
    backend = "nccl" if torch.cuda.is_available() else "gloo"
    dist.init_process_group(backend, init_method=f"file://{folder}/meeting", rank=rank, world_size=workers)


def lone_learner(model: Path | str, settings: TrainSettings, folder: Path):
    from sc_ray.model.base import Weights
    from sc_ray.runtime.weights import default_device
    from sc_ray.training.learner import Learner

    join(0, 1, folder)
    return Learner(Weights(str(model)), settings, 0, default_device())


def apart(folder: Path, training: Callable[..., list[dict]], *arguments: object) -> Steps:
    (folder / "job").write_bytes(pickle.dumps((training, arguments)))
    gigabytes = peak_gigabytes([sys.executable, "-m", __name__, folder], os.environ, folder / "log.txt")
    return Steps(pickle.loads((folder / "result").read_bytes()), gigabytes)


def peak_gigabytes(command: Sequence[str | Path], environment: Mapping[str, str], log: Path) -> float:
    """Run the command, and return the most memory that its process held."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(log.read_text()[-3000:])
    return usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    function, given = pickle.loads(Path(sys.argv[1], "job").read_bytes())
    Path(sys.argv[1], "result").write_bytes(pickle.dumps(function(*given)))
