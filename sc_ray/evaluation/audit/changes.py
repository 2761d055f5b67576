"""How a judge's scores change when it is run again, and when its model is swapped."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation.audit.ratings import Ratings, rater_pairs
from sc_ray.evaluation.audit.settings import AuditSettings
from sc_ray.evaluation.audit.statistics import NO_RANKS, Estimate
from sc_ray.evaluation.audit.verdict import Outcome, at_most


class Retest(BaseModel):
    runs: int
    rho: Estimate
    same_score: Estimate
    """The share of later scores that equal the first run's."""


class Correction(BaseModel):
    """`slope * new + intercept` has the old judge's mean and spread. The errors are from the old scores."""

    slope: float
    intercept: float
    error_before: float
    error_after: float


class Swap(BaseModel):
    """On the recordings that both judges scored."""

    recordings: int
    old_rho: Estimate
    new_rho: Estimate
    rho_loss: Estimate
    rho_between: Estimate
    old_bias: Estimate
    new_bias: Estimate
    shift: Estimate
    drift: Estimate
    """The shift and the change in standard deviation together, as a root of squares."""
    correction: Correction | None
    ranking: Outcome
    level: Outcome
    coverage: Outcome
    """Whether the new judge scores the recordings that the old one did."""


def retest(ratings: Ratings, repeats: pd.DataFrame) -> Retest | None:
    later = repeats.assign(recording=ratings.items.index.get_indexer(repeats.item_id), rater=repeats.repeat)
    later = later.loc[later.recording >= 0, ["recording", "rater", "score"]].dropna()
    if later.empty:
        return None
    first = pd.DataFrame({"recording": range(len(ratings.items)), "rater": 0, "score": ratings.judge})
    same = (
        (later.score == ratings.judge[later.recording])
        .groupby(later.recording)
        .mean()
        .reindex(first.recording)
    )
    estimate = ratings.resampler.estimate
    return Retest(
        runs=later.rater.nunique() + 1,
        rho=estimate(
            ratings.resampler.mean_spearman(rater_pairs(pd.concat([first.dropna(), later]))),
            NO_RANKS,
            (-1, 1),
        ),
        same_score=estimate(ratings.resampler.mean(same.to_numpy()), "", (0, 1)),
    )


def swap(ratings: Ratings, settings: AuditSettings) -> Swap:
    """Each item has the `old` judge's score, and some also have the new one's."""
    has_new = ratings.items.judge.notna()
    resampler, new = ratings.resampler, ratings.judge
    old, means = ratings.items.old.where(has_new).to_numpy(), ratings.by_recording(ratings.people.score)
    old_rho, new_rho = ratings.rho_with_people(old), ratings.rho_with_people(new)
    both = pd.DataFrame({"recording": range(len(new)), "x": old, "y": new}).dropna()
    (old_mean, old_spread), (new_mean, new_spread) = (
        (mean := resampler.mean(each), np.sqrt((resampler.mean(each**2) - mean**2).clip(min=0)))
        for each in (old, new)
    )
    unscored, unrated = "the new judge gave no score", "no person scored these recordings"
    loss = resampler.estimate(old_rho - new_rho, NO_RANKS)
    drift = resampler.estimate(np.hypot(new_mean - old_mean, new_spread - old_spread), unscored, (0, np.inf))
    is_enough = len(both) >= settings.least_recordings
    allowed = settings.drift * (ratings.scale[1] - ratings.scale[0])
    is_flattened = both.y.nunique() == 1 < both.x.nunique()
    ranking: Outcome = "fail" if is_flattened else at_most(loss.interval, settings.rho_gap)
    return Swap(
        recordings=len(both),
        old_rho=resampler.estimate(old_rho, NO_RANKS, (-1, 1)),
        new_rho=resampler.estimate(new_rho, NO_RANKS, (-1, 1)),
        rho_loss=loss,
        rho_between=resampler.estimate(resampler.mean_spearman([both]), NO_RANKS, (-1, 1)),
        old_bias=resampler.estimate(resampler.mean(old - means), unrated),
        new_bias=resampler.estimate(resampler.mean(new - means), unrated),
        shift=resampler.estimate(new_mean - old_mean, unscored),
        drift=drift,
        correction=_correction(both.x, both.y),
        ranking=ranking if is_enough else "undecided",
        level=at_most(drift.interval, allowed) if is_enough else "undecided",
        coverage="pass" if has_new.mean() >= settings.answered else "fail",
    )


def _correction(old: pd.Series, new: pd.Series) -> Correction | None:
    """Least squares would shrink the scores towards their mean wherever the two judges differ by chance."""
    if new.nunique() < 2:
        return None
    slope = old.std() / new.std()
    intercept = old.mean() - slope * new.mean()
    before, after = ((each - old).abs().mean() for each in (new, slope * new + intercept))
    return Correction(slope=slope, intercept=intercept, error_before=before, error_after=after)
