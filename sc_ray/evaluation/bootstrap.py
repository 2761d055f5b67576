"""The paired cluster bootstrap of the difference between two judges."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import scores
from sc_ray.rubric.rubric import OVERALL

RESAMPLES = 20_000
_DRAWS_AT_ONCE = 2_000_000


class Difference(BaseModel):
    """This judge's figure minus the other's, with a 95% interval unless there is only one cluster."""

    difference: float
    interval: tuple[float, float] | None


def paired_differences(ours: pd.DataFrame, other: pd.DataFrame, clusters: pd.Series) -> dict[str, Difference]:
    """Compare two `answered` tables over the same votes. `clusters` gives each pair_id's cluster."""
    cluster, distinct = pd.factorize(ours.pair_id.map(clusters))
    dimension, names = pd.factorize(ours.dimension)
    count = len(distinct)
    cells = np.zeros((count, 2, len(names), 3, 4))
    for judge, table in enumerate((ours, other)):
        np.add.at(cells, (cluster, judge, dimension, table.gold.to_numpy(), table.answer.to_numpy()), 1)

    def differences(totals: np.ndarray) -> dict[str, np.ndarray]:
        matrices = {name: totals[..., number, :, :] for number, name in enumerate(names)}
        with np.errstate(invalid="ignore"):  # A resample may hold no pair of some dimension.
            figures = scores.headline(matrices, overall=matrices.pop(OVERALL, None))
        return {name: values[..., 0] - values[..., 1] for name, values in figures.items()}

    resampled = differences(_resampled_totals(cells))
    return {
        name: Difference(difference=float(value), interval=_interval(float(value), resampled[name], count))
        for name, value in differences(cells.sum(axis=0)).items()
    }


def _resampled_totals(cells: np.ndarray) -> np.ndarray:
    count = len(cells)
    random = np.random.default_rng(0)
    step = max(1, _DRAWS_AT_ONCE // count)
    totals = []
    for start in range(0, RESAMPLES, step):
        rows = min(step, RESAMPLES - start)
        draws = random.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
        weights = np.bincount(draws.ravel(), minlength=rows * count).reshape(rows, count)
        totals.append(weights.astype(float) @ cells.reshape(count, -1))
    return np.concatenate(totals).reshape(RESAMPLES, *cells.shape[1:])


def _interval(value: float, resampled: np.ndarray, clusters: int) -> tuple[float, float] | None:
    """The percentile interval, stretched as Student's t requires: with few clusters it is too narrow."""
    from scipy.special import ndtri, stdtrit

    if clusters < 2:
        return None
    stretch = stdtrit(clusters - 1, 0.975) / ndtri(0.975) * np.sqrt(clusters / (clusters - 1))
    low, high = np.clip(value + stretch * (np.nanpercentile(resampled, [2.5, 97.5]) - value), -1, 1)
    return float(low), float(high)
