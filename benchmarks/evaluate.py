"""The paired cluster bootstrap, against SciPy's, and the commands' times on simulated votes."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import bootstrap

import sc_ray
from benchmarks.timing import print_result, timed
from sc_ray.data.predictions import read_predictions
from sc_ray.data.votes import read_votes
from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import answered, confusions, judge
from sc_ray.evaluation.bootstrap import RESAMPLES, Clusters
from sc_ray.evaluation.intervals import differences, resample
from sc_ray.rubric.rubric import OVERALL, paper_rubric


def write_test(folder: Path, pairs: int) -> None:
    """Five listeners and two judges on six dimensions, and twelve systems. Each pair is its own cluster."""
    random = np.random.default_rng(0)
    ids, systems = [f"p{n}" for n in range(pairs)], random.integers(12, size=(2, pairs))
    table = pd.DataFrame({"pair_id": ids, "split": "test", "system_a": systems[0], "system_b": systems[1]})
    table.to_csv(folder / "pairs.csv", index=False)
    rows = pd.MultiIndex.from_product([ids, paper_rubric().names], names=["pair_id", "dimension"]).to_frame()
    lean = np.repeat(systems[0] - systems[1], 6) / 6 + random.normal(size=len(rows))

    def votes(rater: str) -> pd.DataFrame:
        heard, margin = lean + random.normal(size=len(rows)), np.where(rows.dimension == OVERALL, 0, 0.5)
        return rows.assign(
            rater=rater, verdict=np.select([heard > margin, heard < -margin], ["A", "B"], "Tie")
        )

    pd.concat(votes(f"r{n}") for n in range(5)).to_csv(folder / "votes.csv", index=False)
    for name in ("ours", "other"):
        votes(name).to_csv(folder / f"{name}.csv", index=False)


def time_interfaces(folder: Path) -> None:
    ours, votes, pairs, other = (folder / f"{name}.csv" for name in ("ours", "votes", "pairs", "other"))

    def command(*arguments: object) -> None:
        subprocess.run(
            [sys.executable, "-m", "sc_ray", *map(str, arguments)], check=True, capture_output=True
        )

    works = {
        "sc-ray evaluate": lambda: command(
            "evaluate", ours, "--votes", votes, "--pairs", pairs, "--against", other
        ),
        "sc_ray.evaluate": lambda: sc_ray.evaluate(ours, votes, pairs, other),
        "sc-ray rank": lambda: command("rank", votes, "--pairs", pairs),
        "sc_ray.rank": lambda: sc_ray.rank(votes, pairs),
    }
    print(*(f"  {name}: {timed(work)[1]:.2f} s" for name, work in works.items()), sep="\n")


def with_scipy(tables: list[pd.DataFrame], clusters: Clusters) -> np.ndarray:
    each = [confusions(table, judge, clusters.of(table), clusters.count) for table in tables]

    def gaps(drawn: np.ndarray) -> list[np.ndarray]:
        ours, other = (
            tallies.headline({k: cells[drawn].sum(axis=0) for k, cells in m.items()}) for m in each
        )
        return [ours[name] - other[name] for name in ours]

    result = bootstrap([np.arange(clusters.count)], gaps, n_resamples=RESAMPLES, method="percentile", rng=0)
    return np.transpose(result.confidence_interval)


def evaluate() -> None:
    """Time the commands on 100, 33,334 and 1,000 pairs, then the bootstrap alone on the last."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for pairs in (100, 33_334, 1000):
            write_test(folder, pairs)
            print(f"{pairs:,} pairs, {30 * pairs:,} votes")
            time_interfaces(folder)
        majorities = tallies.majorities(tallies.vote_counts(read_votes(folder / "votes.csv")))
        tables = [
            answered(read_predictions(folder / f"{name}.csv"), majorities) for name in ("ours", "other")
        ]
    ids = majorities.pair_id.unique()
    clusters = Clusters(pd.Series(ids, index=ids))
    ours, ours_s = timed(lambda: differences(clusters, *resample(clusters, *((t, judge) for t in tables))))
    theirs, baseline_s = timed(lambda: with_scipy(tables, clusters))
    # Ours is symmetric and SciPy's is not. That shows in Tie MAE, the last figure, which is a folded one.
    if not np.allclose([item.interval for item in ours.values()][:2], theirs[:2], atol=0.002):
        raise SystemExit("The two sides disagree.")
    print_result(ours_s, baseline_s, "scipy.stats.bootstrap")
