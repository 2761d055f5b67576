"""The cluster bootstrap: pairs that share a speaker or a line are resampled together."""

from collections.abc import Iterator
from functools import cache, cached_property

import numpy as np
import pandas as pd

RESAMPLES = 20_000
Z = 1.959964
"""The normal quantile of a 95% interval."""
# Beyond this many, clusters are merged at random. The merged ones are still independent of each other, and a
# thousand are enough to estimate a spread, so the time stops growing and the interval stays the same.
_MOST_CLUSTERS = 1000
_AT_ONCE = 200

Interval = tuple[float, float]


class Clusters:
    def __init__(self, keys: pd.Series, resamples: int = RESAMPLES) -> None:
        """`keys` gives the cluster of each pair_id or item_id."""
        codes, distinct = pd.factorize(keys, sort=True)
        self.distinct, self.count = len(distinct), min(len(distinct), _MOST_CLUSTERS)
        self._resamples = resamples
        merged = np.random.default_rng(0).permutation(len(distinct)) % _MOST_CLUSTERS
        self.numbers = pd.Series(merged[codes], index=keys.index)

    def of(self, table: pd.DataFrame) -> np.ndarray:
        """The number of each row's cluster, below `count`."""
        return self.numbers.reindex(table.pair_id).to_numpy()

    def weights(self, at_once: int = _AT_ONCE) -> Iterator[np.ndarray]:
        """How often each cluster is drawn, with a row for each resample."""
        return (self._drawn[at : at + at_once].astype(float) for at in range(0, self._resamples, at_once))

    @cached_property
    def _drawn(self) -> np.ndarray:
        random, parts = np.random.default_rng(0), []
        for start in range(0, self._resamples, _AT_ONCE):
            rows = min(_AT_ONCE, self._resamples - start)
            draws = random.integers(self.count, size=(rows, self.count))
            draws += self.count * np.arange(rows)[:, None]
            parts.append(np.bincount(draws.ravel(), minlength=draws.size).astype(np.uint8))
        return np.concatenate(parts).reshape(self._resamples, self.count)

    def totals(self, cells: np.ndarray) -> np.ndarray:
        """Sums over the first axis, the clusters. The first row is the sample's; the rest are resamples'."""
        flat = cells.reshape(self.count, -1)
        sums = [flat.sum(axis=0)[None], *(weights @ flat for weights in self.weights())]
        return np.concatenate(sums).reshape(-1, *cells.shape[1:])

    def margin(self, values: np.ndarray) -> np.ndarray:
        """Half the width of a 95% interval, from a figure's values in the order of `totals`.

        The resamples' own spread is too small with few clusters, so it is stretched as Student's t requires.
        """
        stretch = student_quantile(self.count - 1) / Z * np.sqrt(self.count / (self.count - 1))
        return stretch * np.nanquantile(np.abs(values[1:] - values[0]), 0.95, axis=0)

    def interval(self, values: np.ndarray, lowest: float = 0, pairs: int | None = None) -> Interval | None:
        """For a figure between `lowest` and 1, from all the pairs or from so many. None with one cluster."""
        if self.count < 2 or np.isnan(values[1:]).mean() > 0.9:
            return None
        # A few pairs may all come out alike, so that no resample differs. Pairs that are not alike could
        # still be as common as Wilson's bound on an event that was never seen.
        unseen = Z**2 / ((pairs or len(self.numbers)) + Z**2)
        value, margin = values[0], self.margin(values)
        low, high = value - max(margin, unseen * (value - lowest)), value + max(margin, unseen * (1 - value))
        return float(max(low, lowest)), float(min(high, 1))

    def means(self, table: pd.DataFrame, values: pd.DataFrame) -> dict[str, np.ndarray]:
        """The mean of each column of `values` over the rows that have one, in the order of `totals`."""
        numbers = self.of(table)
        cells = [
            [np.bincount(numbers, weights, self.count) for weights in (column.fillna(0), column.notna())]
            for _, column in values.astype(float).items()
        ]
        totals = self.totals(np.moveaxis(np.array(cells), -1, 0))
        with np.errstate(invalid="ignore"):
            return dict(zip(values.columns, (totals[..., 0] / totals[..., 1]).T, strict=True))


@cache
def student_quantile(freedom: int) -> float:
    """At 97.5%, by integrating the density. Importing SciPy's would take a fifth of a command's time."""
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos(edges[1:] - edges[1] / 2) ** (freedom - 1))
    return float(np.sqrt(freedom) * np.tan(np.interp(0.95 * mass[-1], mass, edges[1:])))


def wilson(rate: float, trials: int) -> Interval:
    centre = (rate * trials + Z**2 / 2) / (trials + Z**2)
    margin = Z * np.sqrt(rate * (1 - rate) * trials + Z**2 / 4) / (trials + Z**2)
    return float(max(0, centre - margin)), float(min(1, centre + margin))


def at_least_wilson(interval: Interval | None, rate: float, trials: int) -> Interval | None:
    """No rate is surer than independent trials would make it."""
    if interval is None:
        return None
    low, high = wilson(rate, trials)
    return max(0, min(interval[0], low)), min(1, max(interval[1], high))
