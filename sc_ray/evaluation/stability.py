"""Do the verdicts hold in the other order, with another seed, and for another judge?"""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import KEYS, Figures, confusions, deciding, figures, judge
from sc_ray.evaluation.bootstrap import Clusters, Interval, at_least_wilson


class Orders(BaseModel):
    as_given: Figures
    swapped: Figures
    consistency: float
    """How often both orders give the same verdict on Overall. A missing answer agrees with nothing."""
    interval: Interval | None
    dimensions: dict[str, float]
    """The same for each dimension."""


class Spread(BaseModel):
    mean: float
    deviation: float
    """The sample standard deviation, which is not an interval."""
    values: list[float]


class Overlap(BaseModel):
    """Of two judges' errors on Overall, in their first run and order."""

    both: int
    only_this: int
    only_other: int
    jaccard: float | None


def orders(table: pd.DataFrame, clusters: Clusters) -> Orders | None:
    given, swapped = table[~table.swapped], table[table.swapped]
    both = given.merge(swapped[["run", *KEYS, "answer"]], on=["run", *KEYS], suffixes=("", "_swapped"))
    if both.empty:
        return None
    both["same"] = (both.answer == both.answer_swapped) & (both.answer != tallies.NO_ANSWER)
    rows = deciding(both)
    [values] = clusters.means(rows, rows[["same"]]).values()
    return Orders(
        as_given=figures(given, judge),
        swapped=figures(swapped, judge),
        consistency=values[0],
        interval=at_least_wilson(clusters.interval(values), values[0], len(rows.drop_duplicates(KEYS))),
        dimensions=both.groupby("dimension").same.mean().to_dict(),
    )


def seeds(table: pd.DataFrame) -> dict[str, Spread] | None:
    if (runs := table.run.nunique()) < 2:
        return None
    each = tallies.headline(confusions(table, judge, table.run.to_numpy(), runs))
    return {
        name: Spread(mean=values.mean(), deviation=values.std(ddof=1), values=values.tolist())
        for name, values in each.items()
    }


def error_overlap(ours: pd.DataFrame, other: pd.DataFrame) -> Overlap:
    def errors(table: pd.DataFrame) -> np.ndarray:
        rows = deciding(table[(table.run == 0) & (table.swapped == table.swapped.min())])
        return (rows.answer != rows.gold).to_numpy()

    first, second = errors(ours), errors(other)
    both, either = int((first & second).sum()), int((first | second).sum())
    return Overlap(
        both=both,
        only_this=first.sum() - both,
        only_other=second.sum() - both,
        jaccard=both / either if either else None,
    )
