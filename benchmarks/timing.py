"""What the benchmarks share."""

import json
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def print_result(ours_s: float, baseline_s: float, baseline: str) -> None:
    ratio = baseline_s / ours_s
    print(json.dumps({"ours_s": ours_s, "baseline_s": baseline_s, "ratio": ratio, "baseline": baseline}))
