"""An audit of simulated scores on eight scales, and its bootstrap against SciPy's."""

import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sc_ray
from benchmarks.timing import print_result, timed


def simulated(
    recordings: int, dimensions: int = 1, noise: float = 0.6, seed: int = 0, **judges
) -> pd.DataFrame:
    """Three people's scores from 1 to 5. Each judge is a function of a recording's quality and of noise."""
    random, parts = np.random.default_rng(seed), []
    people = dict.fromkeys(("r1", "r2", "r3"), lambda quality, error: (quality + noise * error).round())
    for dimension in range(dimensions):
        quality = random.normal(3, 1, recordings)
        for rater, score in (people | judges).items():
            scores = np.clip(score(quality, random.normal(size=recordings)), 1, 5)
            cells = {
                "item_id": [f"c{n}" for n in range(recordings)],
                "rater": rater,
                "dimension": f"d{dimension}",
            }
            parts.append(pd.DataFrame(cells | {"score": scores}))
    return pd.concat(parts, ignore_index=True)


def audit(recordings: int = 10_000) -> None:
    """The judge's scores are continuous, the slower case. SciPy does only the gap in rho, on one scale."""
    table = simulated(recordings, 8, judge=lambda quality, error: quality + 0.6 * error)
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(whole := Path(folder, "whole.csv"), index=False)
        table[table.dimension == "d0"].to_csv(one := Path(folder, "one.csv"), index=False)
        command = [
            sys.executable,
            "-m",
            "sc_ray",
            "audit",
            whole,
            "--rater",
            "judge",
            "--out",
            f"{folder}/a.html",
        ]
        _, command_s = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        _, python_s = timed(lambda: sc_ray.audit(whole, "judge"))
        ours, ours_s = timed(lambda: sc_ray.audit(one, "judge").dimensions["d0"])
    print(f"Eight scales: {command_s:.1f} s through the command, {python_s:.1f} s from Python.")
    wide = table[table.dimension == "d0"].pivot(index="item_id", columns="rater", values="score")
    gap, scipy_s = timed(lambda: scipy_gap(wide.judge, wide.r1, wide.r2, wide.r3))
    if np.abs(np.subtract(gap, ours.intervals["rho_gap"])).max() > 0.2 * (gap[1] - gap[0]):
        raise SystemExit(f"The intervals disagree: {ours.intervals['rho_gap']} and {gap}.")
    print_result(ours_s, scipy_s, "scipy.stats.bootstrap")


def scipy_gap(judge, *people, resamples: int = 1000) -> tuple[float, float]:
    def gap(judge, *people):
        among = [stats.spearmanr(x, y).statistic for x, y in combinations(people, 2)]
        return np.mean(among) - np.mean([stats.spearmanr(judge, x).statistic for x in people])

    options = {"paired": True, "vectorized": False, "method": "percentile", "rng": 0}
    return tuple(stats.bootstrap((judge, *people), gap, n_resamples=resamples, **options).confidence_interval)
