"""Fitting a scoring judge: for each scale, a ridge regression from measures to the listeners' mean."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel

from sc_ray.calibration.recipes import NEEDS
from sc_ray.calibration.select import CalibrateSettings, Folds
from sc_ray.data.splits import folds_of
from sc_ray.measures.catalogue import MEASURES
from sc_ray.measures.turns import CALL_MEASURES
from sc_ray.runtime.errors import UserError

MIN_ITEMS = 20
_LEAST_VALUES = 10
_LEAST_GAIN = 0.05
"""Of the constant's squared error. Among several fits, one would often gain less by chance."""
_KNOTS = 21
_PENALTIES = np.logspace(-2, 2, 17)


class Ranking(BaseModel):
    """Quantiles of the dev values, with their ranks from -0.5 to 0.5. Others are interpolated."""

    values: list[float]
    ranks: list[float]

    @classmethod
    def of(cls, values: pd.Series) -> "Ranking":
        known = np.sort(values.dropna().to_numpy()) if values.count() else np.zeros(1)
        knots = np.unique(np.quantile(known, np.linspace(0, 1, _KNOTS)))
        ranks = (np.searchsorted(known, knots) + np.searchsorted(known, knots, "right")) / (2 * len(known))
        return cls(values=knots.tolist(), ranks=(ranks - 0.5).tolist())

    def rank(self, values: ArrayLike) -> np.ndarray:
        """A missing value counts as the middle."""
        return np.where(np.isnan(values), 0, np.interp(np.asarray(values), self.values, self.ranks))

    def value(self, ranks: ArrayLike) -> np.ndarray:
        return np.asarray(np.interp(np.asarray(ranks), self.ranks, self.values))


class Term(BaseModel):
    measure: str
    ranking: Ranking
    weight: float

    def effect(self, values: ArrayLike) -> np.ndarray:
        return self.weight * self.ranking.rank(values)


class Line(BaseModel):
    """From the measures' ranks to the score's rank, so that no outlier can run away with a score."""

    terms: list[Term]
    intercept: float
    scores: Ranking

    @property
    def measures(self) -> list[str]:
        return [term.measure for term in self.terms]

    def score(self, effects: ArrayLike) -> np.ndarray:
        return self.scores.value(np.add(self.intercept, effects))

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self.score(sum(term.effect(table[term.measure]) for term in self.terms))


class ScaleFit(BaseModel):
    """The figures are out of fold, of the best line, against the listeners' mean."""

    recordings: int
    rho: float
    error: float
    constant_error: float
    lines: list[Line]
    """Those that beat a constant, best first. A recording is scored by the first that applies to it."""
    needs: str | None = None
    """A call measure without which the listeners left this scale blank."""


class ScaleCalibration(BaseModel):
    dimensions: dict[str, ScaleFit]
    notes: list[str]


def require_scores(scores: pd.DataFrame, dimensions: Sequence[str]) -> None:
    counts = scores.groupby("dimension").item_id.nunique().reindex(dimensions, fill_value=0)
    if counts.max() < MIN_ITEMS:
        raise UserError(
            f"Calibrating takes {MIN_ITEMS} dev recordings with scores, and {counts.idxmax()} has the most, "
            f"{counts.max()}. Collect more, or set the split of more to dev."
        )


def fit_scales(
    measured: pd.DataFrame, scores: pd.DataFrame, dimensions: Sequence[str], settings: CalibrateSettings
) -> ScaleCalibration:
    """`measured` has the scored dev items by item_id, each with its `group` and a column for each measure."""
    fits, notes, values = {}, [], measured.drop(columns="group")
    for name in dimensions:
        means = _means(scores[scores.dimension == name]).reindex(measured.index)
        if (is_scored := means.notna()).sum() < MIN_ITEMS:
            notes.append(
                f"{name} is left out: it has {is_scored.sum()} dev recordings, and takes {MIN_ITEMS}."
            )
            continue
        folds = folds_of(measured.group[is_scored].to_numpy(), settings.folds, settings.seed)
        if fit := _fit_scale(values[is_scored], means[is_scored], folds):
            fits[name] = fit.model_copy(update={"needs": _needed(values, is_scored)})
        else:
            notes.append(f"{name} is left out: no measure predicts the listeners better than a constant.")
    if not fits:
        raise UserError(" ".join(["No judge was made.", *notes]))
    return ScaleCalibration(dimensions=fits, notes=notes)


def _means(scores: pd.DataFrame) -> pd.Series:
    return scores.groupby("item_id").score.mean()


def _fit_scale(values: pd.DataFrame, means: pd.Series, folds: Folds) -> ScaleFit | None:
    def held_out(names: Sequence[str]) -> pd.Series:
        parts = [(held, _line(values.iloc[seen][list(names)], means.iloc[seen])) for seen, held in folds]
        return pd.concat(pd.Series(line.predict(values.iloc[at]), means.index[at]) for at, line in parts)

    def loss(predicted: pd.Series) -> float:
        return float(((predicted - means) ** 2).mean())

    # Against the mean of all, since a fold's own mean errs away from those held out and is too easily beaten.
    predicted = {names: held_out(names) for names in _candidates(values)}
    kept = [names for names, each in predicted.items() if loss(each) < (1 - _LEAST_GAIN) * means.var(ddof=0)]
    if not (kept := sorted(kept, key=lambda names: loss(predicted[names]))):
        return None
    return ScaleFit(
        recordings=len(means),
        rho=predicted[kept[0]].rank().corr(means.rank()),
        error=(predicted[kept[0]] - means).abs().mean(),
        constant_error=(means - means.median()).abs().mean(),
        lines=[_line(values[list(names)], means) for names in kept],
    )


def _candidates(values: pd.DataFrame) -> list[tuple[str, ...]]:
    """All the measures, and those that are left when a recording lacks a text, English or two sides."""
    usable = tuple(values.columns[(values.count() >= _LEAST_VALUES) & (values.nunique() > 1)])
    sound = tuple(name for name in usable if name not in CALL_MEASURES)
    sets = [usable, sound, tuple(name for name in usable if name in CALL_MEASURES)]
    for needs in NEEDS:
        sets += [tuple(n for n in names if n not in sound or not needs(MEASURES[n])) for names in sets]
    return list(filter(None, dict.fromkeys(sets)))


def _line(values: pd.DataFrame, means: pd.Series) -> Line:
    from sklearn.linear_model import RidgeCV

    rankings, scores = {name: Ranking.of(column) for name, column in values.items()}, Ranking.of(means)
    ranks = np.stack([ranking.rank(values[name]) for name, ranking in rankings.items()], axis=1)
    ridge = RidgeCV(_PENALTIES).fit(ranks, scores.rank(means))
    terms = [
        Term(measure=name, ranking=ranking, weight=weight)
        for (name, ranking), weight in zip(rankings.items(), ridge.coef_, strict=True)
    ]
    return Line(terms=terms, intercept=ridge.intercept_, scores=scores)


def _needed(values: pd.DataFrame, is_scored: pd.Series) -> str | None:
    for name in CALL_MEASURES:
        has = values[name].notna()
        if (~has).sum() >= 5 and is_scored[~has].mean() <= 0.2 and is_scored[has].mean() >= 0.8:
            return name
    return None
