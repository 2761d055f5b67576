"""How a judge agrees with people on one dimension, beside how they agree with each other."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation.audit.ratings import Ratings, rater_pairs
from sc_ray.evaluation.audit.settings import AuditSettings
from sc_ray.evaluation.audit.statistics import NO_RANKS, Estimate, ordinal_alpha
from sc_ray.evaluation.bootstrap import Interval, at_least_wilson

_ONE = 1 + 1e-9  # A mean of thirds is not exact.
_RHO, _SHARE, _ANY = (-1, 1), (0, 1), (-np.inf, np.inf)
_CEILING_SHARE = 0.7


class Figures(BaseModel):
    """A figure that is None has its reason in `undefined`. Errors are mean absolute differences."""

    recordings: int
    people_per_recording: float
    shared_recordings: float
    """The median over the pairs of people that have a rho."""
    answered: float
    """The share of the recordings that the judge scored."""
    human_human_rho: float | None
    judge_human_rho: float | None
    rho_gap: float | None
    """The people's less the judge's."""
    reliability_gain: float | None
    """Of the panel's mean when the judge joins it, by Spearman and Brown's formula."""
    within_one: float | None
    """Of the people's mean. No answer is a miss."""
    listener_within_one: float | None
    """Of the other listeners' mean."""
    constant_within_one: float | None
    bias: float | None
    error: float | None
    gain_on_constant: float | None
    """The best constant answer's error less the judge's."""
    listener_error: float | None
    held_out_error: float | None
    """The judge's, from the same means of the other listeners."""
    excess_error: float | None
    """`held_out_error` less what is allowed, a multiple of `listener_error`."""
    human_alpha: float | None
    alpha_with_judge: float | None
    people_at_top: float | None
    judge_at_top: float | None
    has_ceiling: bool
    intervals: dict[str, Interval]
    undefined: dict[str, str]


def figures_of(ratings: Ratings, settings: AuditSettings) -> Figures:
    """Every item must have a person's score."""
    panel, pairs = len(ratings.people) / len(ratings.items), rater_pairs(ratings.people)
    estimates = (
        _ranks(ratings, pairs, panel) | _closeness(ratings) | _held_out(ratings, settings) | _spread(ratings)
    )
    return Figures(
        recordings=len(ratings.items),
        people_per_recording=panel,
        shared_recordings=np.median([len(pair) for pair in pairs] or [0]),
        answered=ratings.items.judge.notna().mean(),
        has_ceiling=(estimates["people_at_top"].value or 0) >= _CEILING_SHARE,
        intervals={name: item.interval for name, item in estimates.items() if item.interval},
        undefined={name: item.undefined for name, item in estimates.items() if item.undefined},
        **{name: item.value for name, item in estimates.items()},
    )


def _why(ratings: Ratings, needs_panel: bool, needs_judge: bool) -> str:
    people, judge = ratings.people, ratings.items.judge
    causes = {
        "the judge gave no score": needs_judge and judge.isna().all(),
        "no recording has two people's scores": needs_panel and not people.recording.duplicated().any(),
        "the judge gives one score to everything": needs_judge and judge.nunique() == 1,
        "the people give one score to everything": people.score.nunique() == 1,
    }
    return next((cause for cause, holds in causes.items() if holds), NO_RANKS)


def _ranks(ratings: Ratings, pairs: list[pd.DataFrame], panel: float) -> dict[str, Estimate]:
    def reliability(rho: np.ndarray, raters: float) -> np.ndarray:
        return raters * rho.clip(min=0) / (1 + (raters - 1) * rho.clip(min=0))

    among, towards = ratings.resampler.mean_spearman(pairs), ratings.rho_with_people(ratings.judge)
    joined = ((panel - 1) * among + 2 * towards) / (panel + 1)
    estimate, why = ratings.resampler.estimate, _why(ratings, True, True)
    return {
        "human_human_rho": estimate(among, _why(ratings, True, False), _RHO),
        "judge_human_rho": estimate(towards, _why(ratings, False, True), _RHO),
        "rho_gap": estimate(among - towards, why),
        "reliability_gain": estimate(reliability(joined, panel + 1) - reliability(among, panel), why),
    }


def _mean(ratings: Ratings, values: np.ndarray, why: str, limits: Interval = _ANY) -> Estimate:
    return ratings.resampler.estimate(ratings.resampler.mean(values.astype(float)), why, limits)


def _closeness(ratings: Ratings) -> dict[str, Estimate]:
    means, why = ratings.by_recording(ratings.people.score), _why(ratings, False, True)
    off, ordered = ratings.judge - means, np.sort(means)
    within = _mean(ratings, abs(off) <= _ONE, why, _SHARE)
    within.interval = at_least_wilson(within.interval, within.value or 0, len(means))
    widest = (np.searchsorted(ordered, ordered + 2 * _ONE, "right") - np.arange(len(means))).max()
    answered = means[~np.isnan(off)]
    constant = np.median(answered) if len(answered) else np.nan
    return {
        "within_one": within,
        "constant_within_one": Estimate(value=widest / len(means)),
        "bias": _mean(ratings, off, why),
        "error": _mean(ratings, abs(off), why, (0, np.inf)),
        "gain_on_constant": _mean(ratings, abs(constant - means) - abs(off), why),
    }


def _held_out(ratings: Ratings, settings: AuditSettings) -> dict[str, Estimate]:
    """Each listener in turn, and the judge, against the mean of the other listeners."""
    people = ratings.people
    together = people.groupby("recording").score
    others = (together.transform("sum") - people.score) / (together.transform("size") - 1).replace(0, np.nan)
    off = (people.score - others).abs()
    theirs = ratings.by_recording(off)
    ours = ratings.by_recording((ratings.judge[people.recording] - others).abs())
    alone, why = _why(ratings, True, False), _why(ratings, True, True)
    return {
        "listener_within_one": _mean(
            ratings, ratings.by_recording((off <= _ONE).astype(float).where(off.notna())), alone, _SHARE
        ),
        "listener_error": _mean(ratings, theirs, alone, (0, np.inf)),
        "held_out_error": _mean(ratings, ours, why, (0, np.inf)),
        "excess_error": _mean(ratings, ours - settings.error_ratio * theirs, why),
    }


def _spread(ratings: Ratings) -> dict[str, Estimate]:
    def alpha(rows: pd.DataFrame, why: str) -> Estimate:
        value = ordinal_alpha(rows.recording.to_numpy(), rows.score.to_numpy())
        return Estimate(value=value, undefined=why * (value is None))

    people, top, why = ratings.people, ratings.scale[1], _why(ratings, False, True)
    judge = pd.DataFrame({"recording": range(len(ratings.items)), "score": ratings.judge}).dropna()
    unscored = Estimate(undefined=why)
    return {
        "human_alpha": alpha(people, _why(ratings, True, False)),
        "alpha_with_judge": alpha(pd.concat([people, judge]), why) if len(judge) else unscored,
        "people_at_top": Estimate(value=(people.score == top).mean()),
        "judge_at_top": Estimate(value=(judge.score == top).mean()) if len(judge) else unscored,
    }
