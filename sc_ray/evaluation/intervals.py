"""Intervals on the headline figures, and on the differences between two raters."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import Rater, confusions
from sc_ray.evaluation.bootstrap import Clusters, Interval, at_least_wilson
from sc_ray.rubric.rubric import OVERALL

Resampled = dict[str, np.ndarray]
"""Each headline figure's values, in the order of `Clusters.totals`."""
Intervals = dict[str, Interval | None]


class Difference(BaseModel):
    """This judge's figure minus the other's, with a 95% interval unless there is only one cluster."""

    difference: float
    interval: Interval | None

    @property
    def is_shown(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def resample(clusters: Clusters, *raters: tuple[pd.DataFrame, Rater]) -> list[Resampled]:
    """Score raters, each with its `answered` table of the same votes, on the same resamples."""
    each = [confusions(table, rater, clusters.of(table), clusters.count) for table, rater in raters]
    cells = np.array([list(matrices.values()) for matrices in each])
    totals = np.moveaxis(clusters.totals(np.moveaxis(cells, 2, 0)), 0, 2)
    with np.errstate(invalid="ignore"):  # A resample may hold no pair of some dimension.
        return [tallies.headline(dict(zip(each[0], matrices, strict=True))) for matrices in totals]


def intervals(clusters: Clusters, figures: Resampled, table: pd.DataFrame | None = None) -> Intervals:
    """Give the `answered` table for a rater whose answers are each right or wrong."""
    result = {name: clusters.interval(values) for name, values in figures.items()}
    if table is not None and (trials := table.pair_id[table.dimension == OVERALL].nunique()):
        name = "overall_accuracy"
        result[name] = at_least_wilson(result[name], figures[name][0], trials)
    return result


def differences(clusters: Clusters, ours: Resampled, other: Resampled) -> dict[str, Difference]:
    gaps = {name: values - other[name] for name, values in ours.items()}
    return {
        name: Difference(difference=values[0], interval=clusters.interval(values, lowest=-1))
        for name, values in gaps.items()
    }
