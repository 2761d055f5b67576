"""Bradley-Terry strengths of speech systems. Axes: R resample, S system.

System i beats system j with probability sigmoid(strength i - strength j). A Tie is half a win for each.
"""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.data.pairs import SYSTEMS
from sc_ray.data.splits import group_keys
from sc_ray.evaluation.bootstrap import Clusters, Interval, Z
from sc_ray.evaluation.tallies import sigmoid
from sc_ray.rubric.rubric import OVERALL
from sc_ray.runtime.errors import UserError

MAX_SYSTEMS = 300
_RESAMPLES = 2000
_PRIOR = 0.1
"""The precision of a weak normal prior, without which an unbeaten system's strength would be infinite."""
_CELLS_AT_ONCE = 2**20


class TooManySystems(UserError):
    """Ranking takes time that grows with the cube of their number."""


class Standing(BaseModel):
    system: str
    strength: float
    """In log odds, with the mean of its group at 0."""
    interval: Interval | None
    votes: int
    not_apart_from: list[str]
    """The systems of its group whose difference from it has an interval that includes 0."""


class Group(BaseModel):
    """Systems that are linked by comparisons, the strongest first. Strengths mean nothing between groups."""

    systems: list[Standing]
    clusters: int


class Ranking(BaseModel):
    dimensions: dict[str, list[Group]]
    """The largest group first."""
    notes: list[str] = []


class Correlation(BaseModel):
    """Of the judge's and the listeners' strengths. None if either ranks all systems equal."""

    systems: int
    spearman: float | None
    kendall: float | None


def comparisons(votes: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """The votes between two different named systems, each with the `credit` that A earns."""
    sides = pairs.reindex(columns=SYSTEMS, fill_value="").set_axis(pairs.pair_id)
    spellings = pd.Series(sorted(set(pd.unique(sides.to_numpy().ravel()))))
    folded = spellings.str.normalize("NFKC").map(lambda name: " ".join(name.casefold().split()))
    first = spellings.groupby(folded).transform("first").set_axis(spellings)
    sides = sides.apply(lambda names: names.map(first))
    sides = sides[(sides != "").all(axis="columns") & (sides.system_a != sides.system_b)]
    credit = votes.verdict.map({"A": 1, "Tie": 0.5, "B": 0})
    table = votes[["pair_id", "dimension"]].assign(credit=credit)[credit.notna()]
    return table.merge(sides, left_on="pair_id", right_index=True)


def rank_systems(votes: pd.DataFrame, pairs: pd.DataFrame) -> Ranking:
    table, keys = comparisons(votes, pairs), group_keys(pairs).set_axis(pairs.pair_id)
    if (count := count_systems(table)) > MAX_SYSTEMS:
        raise TooManySystems(f"There are {count} systems, and the limit for a ranking is {MAX_SYSTEMS}.")
    unused = len(votes) - len(table)
    notes = [f"Votes left out as blank, or not between two named systems: {unused}."] * bool(unused)
    dimensions = {
        str(name): [_group(part, keys) for part in _connected(rows)]
        for name, rows in table.groupby("dimension")
    }
    overall_first = sorted(dimensions.items(), key=lambda item: item[0] != OVERALL)
    return Ranking(dimensions=dict(overall_first), notes=notes)


def count_systems(table: pd.DataFrame) -> int:
    return len(_names(table))


def rank_correlations(judged: pd.DataFrame, heard: pd.DataFrame) -> dict[str, Correlation]:
    """By dimension, from two `comparisons`: over 3 to `MAX_SYSTEMS` systems that both link."""
    result: dict[str, Correlation] = {}
    if max(count_systems(judged), count_systems(heard)) > MAX_SYSTEMS:
        return result
    for name in sorted(set(judged.dimension.unique()) & set(heard.dimension.unique())):
        largest = (_connected(table[table.dimension == name])[0] for table in (judged, heard))
        both = pd.concat(map(_strengths, largest), axis="columns", join="inner").round(6)
        if len(both) >= 3:
            ranks = both.rank().to_numpy().T
            orders = np.sign(ranks[:, :, None] - ranks[:, None, :]).reshape(2, -1)
            result[name] = Correlation(
                systems=len(both), spearman=_cosine(*(ranks - ranks.mean())), kendall=_cosine(*orders)
            )
    return result


def _cosine(first: np.ndarray, second: np.ndarray) -> float | None:
    lengths = np.sqrt((first @ first) * (second @ second))
    return float(first @ second / lengths) if lengths else None


def _names(table: pd.DataFrame) -> pd.Index:
    return pd.Index(sorted({*table.system_a.unique(), *table.system_b.unique()}))


def _connected(table: pd.DataFrame) -> list[pd.DataFrame]:
    """The comparisons of each linked set of systems, the set with the most systems first."""
    sets = {name: {name} for name in _names(table)}
    for a, b in table[SYSTEMS].drop_duplicates().itertuples(index=False):
        if sets[a] is not sets[b]:
            sets.update(dict.fromkeys(merged := sets[a] | sets[b], merged))
    parts = [rows for _, rows in table.groupby(table.system_a.map({n: min(s) for n, s in sets.items()}))]
    return sorted(parts, key=count_systems, reverse=True)


def _wins(table: pd.DataFrame, names: pd.Index, cluster: np.ndarray | int = 0, count: int = 1) -> np.ndarray:
    """For each of `count` clusters, how often the row's system beat the column's."""
    a, b, size = names.get_indexer(table.system_a), names.get_indexer(table.system_b), len(names)
    cells = np.concatenate([(cluster * size + a) * size + b, (cluster * size + b) * size + a])
    credits = np.concatenate([table.credit, 1 - table.credit])
    return np.bincount(cells, credits, count * size * size).reshape(count, size, size)


def _fit(wins_RSS: np.ndarray, start_S: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest strengths, by Newton's method, and the curvature there."""
    games_RSS, won_RS, identity = wins_RSS + wins_RSS.mT, wins_RSS.sum(axis=-1), np.eye(len(start_S))
    strengths_RS = np.tile(start_S, (len(wins_RSS), 1))
    for iteration in range(500):
        chances_RSS = sigmoid(strengths_RS[:, :, None] - strengths_RS[:, None, :])
        expected_RSS = games_RSS * chances_RSS
        spread_RSS = expected_RSS * (1 - chances_RSS)
        curvature_RSS = (spread_RSS.sum(axis=-1, keepdims=True) + _PRIOR) * identity - spread_RSS
        slope_RS = won_RS - expected_RSS.sum(axis=-1) - _PRIOR * strengths_RS
        step_RS = np.linalg.solve(curvature_RSS, slope_RS[..., None])[..., 0]
        longest_R = np.abs(step_RS).max(axis=-1, keepdims=True)
        if longest_R.max() < 1e-4:
            return strengths_RS + step_RS, curvature_RSS
        strengths_RS += step_RS / np.maximum(1, longest_R * np.sqrt(1 + iteration))  # Long steps overshoot.
    raise RuntimeError("The strengths did not converge.")


def _strengths(table: pd.DataFrame) -> pd.Series:
    names = _names(table)
    return pd.Series(_fit(_wins(table, names), np.zeros(len(names)))[0][0], index=names)


def _group(table: pd.DataFrame, keys: pd.Series) -> Group:
    names, clusters = _names(table), Clusters(keys[table.pair_id.unique()], _RESAMPLES)
    size, wins = len(names), _wins(table, names, clusters.of(table), clusters.count)
    total = wins.sum(axis=0)
    [strengths], [curvature] = _fit(total[None], np.zeros(size))
    margins, gaps = np.full(size, np.inf), np.full((size, size), np.inf)
    if clusters.count > 1:
        draws = clusters.weights(max(1, _CELLS_AT_ONCE // size**2))
        values = np.concatenate([[strengths], *(_fit(np.tensordot(w, wins, 1), strengths)[0] for w in draws)])
        # Resamples of a clean sweep do not vary. Nothing is surer than independent votes would make it.
        covariance = np.linalg.inv(curvature) - 1 / (_PRIOR * size)
        variances = np.diag(covariance)
        margins = np.maximum(clusters.margin(values), Z * np.sqrt(variances))
        gaps = np.maximum(
            [clusters.margin(values - values[:, [n]]) for n in range(size)],
            Z * np.sqrt((variances[:, None] + variances - 2 * covariance).clip(0)),
        )
    order = np.argsort(-strengths.round(6), kind="stable")
    is_close = np.abs(strengths[:, None] - strengths) <= gaps
    standings = [
        Standing(
            system=names[n],
            strength=strengths[n],
            interval=(strengths[n] - margins[n], strengths[n] + margins[n]) if clusters.count > 1 else None,
            votes=round(total[n].sum() + total[:, n].sum()),
            not_apart_from=[names[other] for other in order if other != n and is_close[n, other]],
        )
        for n in order
    ]
    return Group(systems=standings, clusters=clusters.distinct)
