"""How often the 95% intervals hold the truth, on simulated listening tests with few clusters."""

import json

import numpy as np
import pandas as pd

from sc_ray.evaluation.agreement import figures, judge
from sc_ray.evaluation.bootstrap import Clusters
from sc_ray.evaluation.intervals import differences, intervals, resample
from sc_ray.evaluation.ranking import rank_systems
from sc_ray.evaluation.tallies import sigmoid

PAIRS_PER_CLUSTER = 20
STRENGTHS = np.array([0.8, 0, -0.8])


def judged(clusters: int, random: np.random.Generator) -> tuple[pd.Series, list[pd.DataFrame]]:
    """Each pair's cluster, and two judges' `answered` tables. A judge's skill varies between clusters."""
    cluster = np.repeat(np.arange(clusters), PAIRS_PER_CLUSTER)
    size = len(cluster)
    gold = np.concatenate([2 * random.integers(2, size=size), random.choice(3, size, p=[0.35, 0.3, 0.35])])
    table = pd.DataFrame({"pair_id": np.tile(np.arange(size), 2), "gold": gold, "consensus": 1})
    table["dimension"] = np.repeat(["overall", "timing"], size)
    tables = []
    for skill in (1.0, 0.6):
        is_right = random.random(2 * size) < np.tile(sigmoid(random.normal(skill, 0.5, clusters))[cluster], 2)
        other = np.where(table.dimension == "overall", 2 - gold, (gold + random.integers(1, 3, 2 * size)) % 3)
        tables.append(table.assign(answer=np.where(is_right, gold, other)))
    return pd.Series(cluster), tables


def ranked(clusters: int, random: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Votes and pairs for three systems, each of which suits some speakers better than others."""
    cluster = np.repeat(np.arange(clusters), PAIRS_PER_CLUSTER)
    a = random.integers(3, size=len(cluster))
    b = (a + random.integers(1, 3, len(cluster))) % 3
    strengths = random.normal(STRENGTHS, 0.5, (clusters, 3))
    a_wins = random.random(len(cluster)) < sigmoid(strengths[cluster, a] - strengths[cluster, b])
    pairs = pd.DataFrame({"pair_id": range(len(a)), "speaker": cluster, "system_a": a, "system_b": b}).astype(
        str
    )
    return pairs.assign(dimension="overall", verdict=np.where(a_wins, "A", "B")), pairs


def simulate(clusters: int, trials: int) -> dict[str, float]:
    """The truth is each figure's value on 5,000 clusters."""
    random = np.random.default_rng(0)
    truth, other_truth = (dict(figures(table, judge)) for table in judged(5000, random)[1])
    [best, *_] = rank_systems(*ranked(5000, random)).dimensions["overall"][0].systems
    rows = []
    for _ in range(trials):
        keys, tables = judged(clusters, random)
        bootstrap = Clusters(keys, resamples=2000)
        ours, other = resample(bootstrap, *((table, judge) for table in tables))
        own, gaps = intervals(bootstrap, ours, tables[0]), differences(bootstrap, ours, other)
        found = {name: (own[name], truth[name]) for name in ours}
        found |= {
            f"{name} difference": (gaps[name].interval, truth[name] - other_truth[name]) for name in ours
        }
        plain = np.percentile((ours["overall_accuracy"] - other["overall_accuracy"])[1:], [2.5, 97.5])
        found["plain accuracy difference"] = plain, found["overall_accuracy difference"][1]
        standings = rank_systems(*ranked(clusters, random)).dimensions["overall"][0].systems
        found["strength"] = (
            next(item.interval for item in standings if item.system == best.system),
            best.strength,
        )
        rows.append({name: low <= value <= high for name, ((low, high), value) in found.items()})
    return pd.DataFrame(rows).mean().to_dict()


def coverage(trials: int = 1000) -> None:
    """Print the share of intervals that hold the truth, for 4, 8 and 30 clusters of 20 pairs."""
    print(json.dumps({clusters: simulate(clusters, trials) for clusters in (4, 8, 30)}))
