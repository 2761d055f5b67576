"""From the gaps between A's and B's measures to a verdict and its probabilities (section 4.2)."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from sc_ray.calibration.targets import NO_MAJORITY, Targets
from sc_ray.evaluation.tallies import TIE, A, B


class Mapping(BaseModel):
    """Multinomial logistic regression with the logits (s, `tie_logit`, -s), where s is the weighted gap.

    This is the paper's model fitted on both orders of every pair, so that swapping A and B mirrors the
    answer exactly. With no measures it gives the class frequencies.
    """

    measures: tuple[str, ...] = ()
    weights: tuple[float, ...] = ()
    """Per unit of each measure's gap: standardisation is folded in."""
    tie_logit: float | None
    """None where the majority was never Tie."""
    tie_margin: float = 0
    """The verdict is Tie when s is no further than this from 0."""
    ranges: tuple[tuple[float, float], ...] = ()
    """The lowest and highest value of each measure in the fit."""
    languages: str | None = None
    """The only pair of languages that this is for."""

    def probabilities(self, gaps: np.ndarray) -> np.ndarray:
        lean = gaps @ np.array(self.weights)
        tie = -np.inf if self.tie_logit is None else self.tie_logit
        logits = np.stack([lean, np.full_like(lean, tie), -lean], axis=-1)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / (odds[..., A] + odds[..., B] + odds[..., TIE])[..., None]

    def decide(self, gaps: np.ndarray, may_tie: bool) -> np.ndarray:
        """Where there is no Tie, an exactly even pair is A."""
        lean = gaps @ np.array(self.weights)
        return np.where(may_tie & (np.abs(lean) <= self.tie_margin), TIE, np.where(lean < 0, B, A))

    def is_unfamiliar(self, sides: np.ndarray) -> bool:
        """Whether a value of A or B lies outside its measure's range by more than half that range."""
        low, high = np.reshape(self.ranges, (-1, 2, 1)).swapaxes(0, 1)
        return bool((np.abs(sides - (low + high) / 2) > high - low).any())


def ranges_of(sides: np.ndarray) -> tuple[tuple[float, float], ...]:
    return tuple(zip(sides.min(axis=(0, 2)), sides.max(axis=(0, 2)), strict=True))


def frequencies(targets: Targets) -> Mapping:
    ties, sides = (np.isin(targets.gold, verdicts).sum() for verdicts in ([TIE], [A, B]))
    return Mapping(tie_logit=float(np.log((ties + 1) / (sides / 2 + 1))) if targets.may_tie else None)


def fit_majority(targets: Targets, names: Sequence[str], c: float) -> Mapping | None:
    """The paper's fit: to the majority's verdict, answering with the likeliest class."""
    targets = targets[targets.gold != NO_MAJORITY]
    if (fitted := fit_logistic(targets.gaps(names), targets.gold, c)) is None:
        return None
    weights, tie_logit = fitted
    return Mapping(
        measures=tuple(names),
        weights=tuple(weights),
        tie_logit=tie_logit,
        tie_margin=max(tie_logit or 0, 0),
        ranges=ranges_of(targets.sides(names)),
    )


def fit_logistic(gaps: np.ndarray, gold: np.ndarray, c: float) -> tuple[np.ndarray, float | None] | None:
    """Weights and the Tie logit. None with no preference among the pairs, or a gap that is always 0."""
    from sklearn.linear_model import LogisticRegression

    if (gold == TIE).all() or not (scale := np.sqrt(np.mean(np.square(gaps), axis=0))).all():
        return None
    model = LogisticRegression(C=c, max_iter=1000).fit(
        np.concatenate([gaps, -gaps]) / scale,
        np.concatenate([gold, B - gold]),
        sample_weight=np.full(2 * len(gold), 0.5),  # Each pair still counts once against the penalty.
    )
    if TIE not in model.classes_:
        return -model.coef_[0] / 2 / scale, None
    tie_logit = float(model.intercept_[TIE] - (model.intercept_[A] + model.intercept_[B]) / 2)
    return (model.coef_[A] - model.coef_[B]) / 2 / scale, tie_logit
