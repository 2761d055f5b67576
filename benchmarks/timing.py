"""What the benchmarks share."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def print_result(ours_s: float, baseline_s: float, baseline: str) -> None:
    ratio = baseline_s / ours_s
    print(json.dumps({"ours_s": ours_s, "baseline_s": baseline_s, "ratio": ratio, "baseline": baseline}))


@dataclass(frozen=True)
class Steps:
    """A short training. The loss and the gradient's norm are those of its first step."""

    seconds: list[float]
    loss: float
    gradient_norm: float
    gigabytes: float

    @property
    def step_seconds(self) -> float:
        return fmean(self.seconds[1:])

    def __str__(self) -> str:
        each = ", ".join(f"{value:.1f}" for value in self.seconds)
        return (
            f"{self.step_seconds:.1f} s a step ({each}), {self.gigabytes:.1f} GB, "
            f"loss {self.loss:.3f}, gradient norm {self.gradient_norm:.3f}"
        )


def peak_gigabytes(command: Sequence[str | Path], environment: Mapping[str, str], log: Path) -> float:
    """Run the command, and return the most memory that its process held."""
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(log.read_text()[-3000:])
    return usage.ru_maxrss * 1024 / 1e9
