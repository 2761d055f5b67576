"""Rank agreement under the bootstrap, Krippendorff's alpha, and comparing two rates.

Axes: B the sample and then its resamples, C distinct pairs of scores, L distinct scores.
"""

from collections.abc import Iterable
from math import ceil, hypot

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.sparse import csr_array
from scipy.special import bdtr

from sc_ray.evaluation.bootstrap import Clusters, Interval, Z, wilson

RESAMPLES = 1000
LEAST_SHARED = 5
"""Two raters with fewer recordings in common have no correlation."""
NO_RANKS = f"no two raters share {LEAST_SHARED} recordings on which both vary"
_Z_POWER = 0.841621  # 80%
_CELLS_AT_ONCE = 2**17


class Estimate(BaseModel):
    """A figure with its 95% interval, or why it is undefined."""

    value: float | None = None
    interval: Interval | None = None
    undefined: str = ""


class Resampler:
    """Gives each figure for the sample and for the same resamples of its recordings."""

    def __init__(self, keys: pd.Series) -> None:
        """`keys` gives each recording's cluster. Recordings are then named by their place in it."""
        self._clusters = Clusters(keys, RESAMPLES)
        self._numbers = self._clusters.numbers.to_numpy()
        self._weights = np.concatenate(
            [np.ones((1, self._clusters.count)), *self._clusters.weights()]
        ).T.copy()

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Of one value for each recording, without the NaNs."""
        known = ~np.isnan(values)
        total, count = (
            np.bincount(self._numbers[known], each, self._clusters.count) @ self._weights
            for each in (values[known], None)
        )
        return _ratio(total, count)

    def spearman(self, recordings: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Recordings with the same two scores are counted together, so nothing is ranked again."""
        (_, x), (levels, y) = np.unique(x, return_inverse=True), np.unique(y, return_inverse=True)
        cells, which = np.unique(x * len(levels) + y, return_inverse=True)
        members = _summing(which, self._numbers[recordings], self._clusters.count)
        sides = [
            (codes, _summing(codes, np.arange(len(cells)), len(cells)))
            for codes in divmod(cells, len(levels))
        ]
        size, parts = max(1, _CELLS_AT_ONCE // len(cells)), []
        for start in range(0, RESAMPLES + 1, size):
            counts_CB = members @ self._weights[:, start : start + size]
            products_CB, spread_B = counts_CB, np.ones(())
            for codes, to_levels in sides:
                counts_LB = to_levels @ counts_CB
                ranks_LB = _centred_ranks(counts_LB)
                products_CB = products_CB * ranks_LB[codes]
                spread_B = spread_B * (counts_LB * ranks_LB**2).sum(axis=0)
            parts.append(_ratio(products_CB.sum(axis=0), np.sqrt(spread_B)))
        return np.concatenate(parts)

    def mean_spearman(self, pairs: Iterable[pd.DataFrame]) -> np.ndarray:
        """Over those that are defined. Each table has two raters' scores of a `recording`, `x` and `y`."""
        total, count = np.zeros((2, RESAMPLES + 1))
        for pair in pairs:
            if len(pair) >= LEAST_SHARED:
                rho = self.spearman(pair.recording.to_numpy(), pair.x.to_numpy(), pair.y.to_numpy())
                total, count = total + np.nan_to_num(rho), count + ~np.isnan(rho)
        return _ratio(total, count)

    def estimate(self, values: np.ndarray, undefined: str, limits: Interval = (-np.inf, np.inf)) -> Estimate:
        if np.isnan(values[0]):
            return Estimate(undefined=undefined)
        if self._clusters.count < 2 or np.isnan(values[1:]).mean() > 0.5:
            return Estimate(value=values[0])
        low, high = np.clip(values[0] + self._clusters.margin(values) * np.array([-1, 1]), *limits)
        return Estimate(value=values[0], interval=(low, high))


def _summing(rows: np.ndarray, columns: np.ndarray, width: int) -> csr_array:
    return csr_array((np.ones(len(rows)), (rows, columns)), shape=(rows.max() + 1, width))


def _centred_ranks(counts: np.ndarray) -> np.ndarray:
    """The mean rank of each score, from how often each occurs, less the mean of all ranks."""
    return counts.cumsum(axis=0) - (counts + counts.sum(axis=0)) / 2


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def ordinal_alpha(recordings: np.ndarray, scores: np.ndarray) -> float | None:
    """The ordinal distance of two scores is that of their mean ranks. None if no two scores differ."""
    pairable = np.bincount(recordings)[recordings] > 1
    _, units, sizes = np.unique(recordings[pairable], return_inverse=True, return_counts=True)
    _, codes, counts = np.unique(scores[pairable], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return None
    ranks = _centred_ranks(counts)[codes]
    within = np.bincount(units, (ranks - (np.bincount(units, ranks) / sizes)[units]) ** 2)
    return float(1 - (within * sizes / (sizes - 1)).mean() * len(sizes) / len(ranks) / ranks.var(ddof=1))


def newcombe(first: float, second: float, trials: int) -> Interval:
    """Of the first rate less the second, from their Wilson intervals."""
    (low_1, high_1), (low_2, high_2) = wilson(first, trials), wilson(second, trials)
    gap = first - second
    return gap - hypot(first - low_1, high_2 - second), gap + hypot(high_1 - first, second - low_2)


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact two-sided p-value."""
    return min(1, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def holm(p_values: list[float]) -> list[float]:
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1).tolist()


def trials_needed(rate: float, difference: float) -> int:
    """To find this difference between two rates near `rate`, with 80% power."""
    return ceil((Z + _Z_POWER) ** 2 * 2 * rate * (1 - rate) / difference**2)
