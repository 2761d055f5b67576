"""One dimension's scores by people and by judges, on one scale."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from sc_ray.evaluation.audit.settings import AuditSettings, Scale
from sc_ray.evaluation.audit.statistics import LEAST_SHARED, Resampler
from sc_ray.rubric.scales import USUAL_SCALES
from sc_ray.runtime.errors import UserError

_STRAY_SHARE = 0.05


@dataclass(frozen=True)
class Ratings:
    items: pd.DataFrame
    """By item_id: those that the judge was asked about, each with its `cluster` and the `judge`'s score."""
    scores: pd.DataFrame
    """The people's, for these and maybe other items."""
    scale: Scale

    def only(self, chosen: pd.Series | np.ndarray) -> "Ratings":
        return replace(self, items=self.items[chosen])

    @cached_property
    def resampler(self) -> Resampler:
        return Resampler(self.items.cluster)

    @cached_property
    def people(self) -> pd.DataFrame:
        """Their scores, each with its `recording`'s place in `items`."""
        rows = self.scores[["rater", "score"]].assign(
            recording=self.items.index.get_indexer(self.scores.item_id)
        )
        return rows[rows.recording >= 0]

    @property
    def judge(self) -> np.ndarray:
        return self.items.judge.to_numpy()

    def by_recording(self, values: pd.Series) -> np.ndarray:
        """From a value for each of the people's scores to each recording's mean, or NaN."""
        return values.groupby(self.people.recording).mean().reindex(range(len(self.items))).to_numpy()

    def rho_with_people(self, judge: np.ndarray) -> np.ndarray:
        rows = self.people.assign(x=self.people.score, y=judge[self.people.recording]).dropna()
        return self.resampler.mean_spearman(pair for _, pair in rows.groupby("rater"))


def rater_pairs(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """From a table like `Ratings.people`, one for each two raters who share enough recordings."""
    rows = rows.assign(rater=pd.factorize(rows.rater)[0])
    both = rows.rename(columns={"score": "x"}).merge(rows.rename(columns={"score": "y"}), on="recording")
    both, keys = both[both.rater_x < both.rater_y], ["rater_x", "rater_y"]
    return [pair for _, pair in both[both.groupby(keys).x.transform("size") >= LEAST_SHARED].groupby(keys)]


def scale_of(dimension: str, scores: pd.DataFrame, settings: AuditSettings) -> Scale:
    """Unless it is set, the first usual one that holds all these scores, on whatever dimension."""
    if scale := settings.scales.get(dimension, settings.scale):
        require_within(scores[scores.dimension == dimension], scale, f"audit.scales.{dimension}=[LOW, HIGH]")
        return scale
    low, high = scores.score.min(), scores.score.max()
    return next((each for each in USUAL_SCALES if each[0] <= low and high <= each[1]), (low, high))


def own_scale(dimension: str, scores: pd.DataFrame, scale: Scale, settings: AuditSettings) -> Scale | None:
    """The scale of a judge's scores, if it is not the people's. A stray score is a mistake, not a scale."""
    if given := settings.judge_scales.get(dimension):
        require_within(scores, given, f"audit.judge_scales.{dimension}=[LOW, HIGH]")
        return given if given != scale else None
    if _is_outside(scores, scale).mean() > _STRAY_SHARE and scores.score.nunique() > 1:
        return scores.score.min(), scores.score.max()
    require_within(scores, scale, f"audit.judge_scales.{dimension}=[LOW, HIGH]")
    return None


def mapped(scores: pd.Series, own: Scale | None, scale: Scale) -> pd.Series:
    return scale[0] + (scores - own[0]) * (scale[1] - scale[0]) / (own[1] - own[0]) if own else scores


def _is_outside(scores: pd.DataFrame, scale: Scale) -> pd.Series:
    return (scores.score < scale[0]) | (scores.score > scale[1])


def require_within(scores: pd.DataFrame, scale: Scale, setting: str) -> None:
    if len(outside := scores[_is_outside(scores, scale)]):
        first = outside.iloc[0]
        raise UserError(
            f"{first.file}, row {first.row}: {first.rater!r} scores {first.score:g} on {first.dimension}, "
            f"outside {scale[0]:g} to {scale[1]:g}. Correct it, or set {setting}."
        )
