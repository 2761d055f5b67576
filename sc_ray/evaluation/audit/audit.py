"""The whole audit of a judge: each dimension's figures and verdict, and what goes across dimensions."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from pydantic import BaseModel, computed_field

from sc_ray.data.scores import Scorer
from sc_ray.data.tables import is_among
from sc_ray.evaluation.audit.changes import Retest, Swap, retest, swap
from sc_ray.evaluation.audit.figures import Figures, figures_of
from sc_ray.evaluation.audit.ratings import Ratings, mapped, own_scale, scale_of
from sc_ray.evaluation.audit.recall import Recall, recalls
from sc_ray.evaluation.audit.settings import AuditSettings, CostSettings, Scale
from sc_ray.evaluation.audit.verdict import Decision, Outcome, decide

# Each of the study's thresholds, the check that it decides, and other values for it.
_THRESHOLDS = {
    "rho_gap": ("ranking", (0.03, 0.05, 0.1, 0.15)),
    "within_one": ("within_one", (0.5, 0.7, 0.8, 0.9)),
}


class Audited(Figures, Decision):
    pass


class Count(BaseModel):
    """How many of the headline's dimensions pass with one threshold at this value."""

    setting: str
    threshold: float
    by_figure: int
    by_interval: int
    substitutes: int


class Cost(BaseModel):
    people: float
    judge: float
    """With its spot checks."""
    ratio: float | None


class Audit(BaseModel):
    """`dimensions`, `strata`, `retest` and `swap` are of the natural recordings alone."""

    rater: str
    people: list[str]
    settings: AuditSettings
    scales: dict[str, Scale] = {}
    judge_scales: dict[str, Scale] = {}
    """Where the judge's is another, and was mapped."""
    dimensions: dict[str, Audited] = {}
    degraded: dict[str, Audited] = {}
    strata: dict[str, dict[str, Audited]] = {}
    sensitivity: list[Count] = []
    recall: list[Recall] = []
    retest: dict[str, Retest] = {}
    old_rater: str | None = None
    swap: dict[str, Swap] = {}
    cost: Cost | None = None
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def headline(self) -> list[str]:
        """The dimensions that count: those on which the judge uses the people's scale."""
        return [name for name in self.dimensions if name not in self.judge_scales]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def swap_outcome(self) -> Outcome | None:
        if self.old_rater is None:
            return None
        outcomes = {each for item in self.swap.values() for each in (item.ranking, item.level, item.coverage)}
        return "fail" if "fail" in outcomes else "pass" if outcomes == {"pass"} else "undecided"


def audit_scores(
    judge: Scorer,
    people: pd.DataFrame,
    items: pd.DataFrame,
    old: Scorer | None,
    by: Sequence[str],
    settings: AuditSettings,
) -> Audit:
    """`items` has every scored item by its id, with `cluster`, `defect`, `source_id` and the `by` columns."""
    result = Audit(
        rater=judge.name,
        people=sorted(people.rater.unique()),
        settings=settings,
        old_rater=old and old.name,
        cost=settings.cost and _cost(settings.cost),
    )
    rated = {}
    for name in people.dimension.unique():
        scale = result.scales[name] = scale_of(name, people, settings)
        first = _on(judge.scores, name)
        if own := own_scale(name, first, scale, settings):
            result.judge_scales[name] = own
        scored = items[["cluster", "defect", "source_id"]].assign(judge=mapped(_by_item(first), own, scale))
        everything = Ratings(scored, _on(people, name), scale)
        natural = everything.only(scored.defect == "")
        if old:
            _add_swap(result, name, natural, _on(old.scores, name))
        is_shared = is_among(scored.index, first.item_id) & is_among(scored.index, everything.scores.item_id)
        if is_shared.any():
            rated[name] = everything.only(is_shared)
            _add_figures(result, name, rated[name], items.loc[is_shared, list(dict.fromkeys(by))])
            _add_retest(result, name, natural, _on(judge.repeats, name))
    result.recall = recalls(rated, settings)
    result.sensitivity = _sensitivity([result.dimensions[name] for name in result.headline], settings)
    return result


def _on(scores: pd.DataFrame, dimension: str) -> pd.DataFrame:
    return scores[scores.dimension == dimension]


def _by_item(scores: pd.DataFrame) -> pd.Series:
    return scores.set_index("item_id").score


def _add_figures(result: Audit, name: str, rated: Ratings, strata: pd.DataFrame) -> None:
    is_natural = rated.items.defect == ""
    parts = [(result.dimensions, is_natural), (result.degraded, ~is_natural)]
    for column, values in strata.items():
        for value in sorted(values[is_natural].unique()):
            stratum = result.strata.setdefault(f"{column}: {value or '(blank)'}", {})
            parts.append((stratum, is_natural & (values == value)))
    for audited, chosen in parts:
        if chosen.any():
            figures = figures_of(rated.only(chosen), result.settings)
            audited[name] = Audited(**dict(figures), **dict(decide(figures, result.settings)))


def _add_retest(result: Audit, name: str, natural: Ratings, repeats: pd.DataFrame) -> None:
    repeated = natural.only(is_among(natural.items.index, repeats.item_id))
    scores = mapped(repeats.score, result.judge_scales.get(name), natural.scale)
    if again := retest(repeated, repeats.assign(score=scores)):
        result.retest[name] = again


def _add_swap(result: Audit, name: str, natural: Ratings, old: pd.DataFrame) -> None:
    own = own_scale(name, old, natural.scale, result.settings)
    items = natural.items.assign(old=mapped(_by_item(old), own, natural.scale)).dropna(subset="old")
    if len(items):
        result.swap[name] = swap(replace(natural, items=items), result.settings)
        if fit := result.swap[name].correction:  # It must take the scores as the new judge gives them.
            zero, one = mapped(pd.Series([0, 1]), result.judge_scales.get(name), natural.scale)
            fit.slope, fit.intercept = fit.slope * (one - zero), fit.intercept + fit.slope * zero
    if own != result.judge_scales.get(name):
        result.notes.append(
            f"On {name} the two judges have different scales, and are compared after mapping."
        )


def _sensitivity(dimensions: list[Audited], settings: AuditSettings) -> list[Count]:
    counts = []
    for setting, (check, others) in _THRESHOLDS.items():
        figures = [value for item in dimensions if (value := getattr(item, setting)) is not None]
        for threshold in sorted({*others, getattr(settings, setting)}):
            decisions = [
                decide(item, settings.model_copy(update={setting: threshold})) for item in dimensions
            ]
            counts.append(
                Count(
                    setting=setting,
                    threshold=threshold,
                    by_figure=sum(
                        x <= threshold if setting == "rho_gap" else x >= threshold for x in figures
                    ),
                    by_interval=sum(item.checks[check] == "pass" for item in decisions),
                    substitutes=sum(item.verdict == "substitute" for item in decisions),
                )
            )
    return counts


def _cost(given: CostSettings) -> Cost:
    people = given.recordings * given.raters * given.minutes_per_rating / 60 * given.hourly_rate
    judge = given.recordings * given.judge_per_recording + given.spot_checks * people
    return Cost(people=people, judge=judge, ratio=people / judge if judge else None)
