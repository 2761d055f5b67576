"""Scores by agent version, and whether a version is worse than the baseline."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from sc_ray.evaluation.bootstrap import Interval, at_least_wilson
from sc_ray.runtime.settings import Settings

RATES = ("flagged", "not scored")
Kind = Literal["score", "rate", "measure"]
_FALSE_ALARMS = 0.05


class MonitorSettings(Settings):
    least_calls: int = Field(10, ge=2)
    least_drop: float = Field(0.1, ge=0)
    """In points of a scale."""
    least_rise: float = Field(0.02, ge=0, le=1)
    """In the share of calls that are flagged, or not scored."""
    worst: int = Field(8, ge=0)
    flagged: int = Field(50, ge=0)
    random: int = Field(20, ge=0)
    seed: int = Field(0, ge=0)


class Mean(BaseModel):
    calls: int
    mean: float
    interval: Interval | None


class Change(BaseModel):
    difference: float | None = None
    interval: Interval | None = None
    finding: Literal["worse", "better", "no change shown", "too few calls", "not judged"] = "too few calls"


class Figure(BaseModel):
    name: str
    kind: Kind
    versions: dict[str, Mean]
    changes: dict[str, Change]
    """Of each candidate, from the baseline."""


def compare_versions(
    calls: pd.DataFrame,
    columns: dict[Kind, pd.DataFrame],
    baseline: str | None,
    candidates: Sequence[str],
    settings: MonitorSettings,
) -> list[Figure]:
    """`calls` has each one's `version` and `cluster`. Each of the `columns` is a figure of the same calls."""
    tests = len(candidates) * (columns["score"].shape[1] + columns["rate"].shape[1])
    figures = []
    for kind, table in columns.items():
        for name, values in table.items():
            rows = calls.assign(value=values.astype(float)).dropna(subset="value")
            by_version = dict(iter(rows.groupby("version")))
            changes = {
                version: _change(by_version.get(version), by_version.get(baseline), kind, tests, settings)
                for version in candidates
            }
            means = {version: _mean(own, kind) for version, own in by_version.items()}
            figures += [Figure(name=name, kind=kind, versions=means, changes=changes)] * bool(means)
    return figures


def _mean(rows: pd.DataFrame, kind: Kind) -> Mean:
    mean, interval = rows.value.mean(), None
    if (freedom := rows.cluster.nunique() - 1) > 0:
        interval = _around(mean, _student(freedom, 0.975) * np.sqrt((_pulls(rows) ** 2).sum()))
    return Mean(
        calls=len(rows),
        mean=mean,
        interval=at_least_wilson(interval, mean, len(rows)) if kind == "rate" else interval,
    )


def _change(
    new: pd.DataFrame | None, old: pd.DataFrame | None, kind: Kind, tests: int, settings: MonitorSettings
) -> Change:
    if new is None or old is None:
        return Change()
    difference = new.value.mean() - old.value.mean()
    freedom = min(new.cluster.nunique(), old.cluster.nunique()) - 1
    if min(len(new), len(old)) < settings.least_calls or not freedom:
        return Change(difference=difference)
    error = _standard_error(new, old)
    # Calls that are all alike say nothing of how far others could differ.
    interval = _around(difference, _student(freedom, 0.975) * error) if error else None
    if kind == "measure":
        return Change(difference=difference, interval=interval, finding="not judged")
    # Bonferroni's correction: with ten figures at 95% each, an unchanged agent would fail one week in five.
    is_shown = abs(difference) > _student(freedom, 1 - _FALSE_ALARMS / tests) * error
    gain, least = (difference, settings.least_drop) if kind == "score" else (-difference, settings.least_rise)
    if not is_shown or abs(gain) < least:
        return Change(difference=difference, interval=interval, finding="no change shown")
    return Change(difference=difference, interval=interval, finding="better" if gain > 0 else "worse")


def _standard_error(new: pd.DataFrame, old: pd.DataFrame) -> float:
    """Cluster-robust, so a script or a caller that both versions had is compared with itself."""
    variance = (_pulls(new).sub(_pulls(old), fill_value=0) ** 2).sum()
    # A few calls may all score alike by luck, so neither side is taken to vary less than the two do pooled.
    sizes, own = np.array([len(new), len(old)]), np.array([new.value.var(), old.value.var()])
    return float(np.sqrt(variance + ((np.average(own, weights=sizes - 1) - own).clip(0) / sizes).sum()))


def _pulls(rows: pd.DataFrame) -> pd.Series:
    """How far each cluster moves the mean. Their squares add up to its variance."""
    sums = (rows.value - rows.value.mean()).groupby(rows.cluster).sum()
    return sums / len(rows) * np.sqrt(len(sums) / (len(sums) - 1))


def _student(freedom: int, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, level))


def _around(value: float, margin: float) -> Interval:
    return float(value - margin), float(value + margin)
