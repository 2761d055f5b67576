"""From the gaps between A's and B's measures to the probabilities of A, Tie and B (section 4.2)."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from sc_ray.evaluation.scores import TIE, A, B


class Mapping(BaseModel):
    """Multinomial logistic regression with the logits (s, `tie_logit`, -s), where s is the weighted gap.

    This is the paper's model fitted on both orders of every pair, so that swapping A and B mirrors the
    answer exactly. With no measures it gives the class frequencies.
    """

    measures: tuple[str, ...]
    weights: tuple[float, ...]
    """Per unit of each measure's gap: standardisation is folded in."""
    tie_logit: float | None
    """None where the majority was never Tie."""

    def probabilities(self, gaps: np.ndarray) -> np.ndarray:
        lean = gaps @ np.array(self.weights)
        tie = -np.inf if self.tie_logit is None else self.tie_logit
        logits = np.stack([lean, np.full_like(lean, tie), -lean], axis=-1)
        odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return odds / (odds[..., A] + odds[..., B] + odds[..., TIE])[..., None]


def decide(probabilities: np.ndarray, may_tie: bool) -> np.ndarray:
    """The likeliest verdict. When A and B are exactly as likely it is Tie, or A where there is no Tie."""
    even = probabilities[..., A] == probabilities[..., B]
    return np.where(even, TIE if may_tie else A, probabilities.argmax(axis=-1))


def frequencies(gold: np.ndarray, may_tie: bool) -> Mapping:
    ties = (gold == TIE).sum()
    tie_logit = float(np.log((ties + 1) / ((len(gold) - ties) / 2 + 1))) if may_tie else None
    return Mapping(measures=(), weights=(), tie_logit=tie_logit)


def fit_mapping(measures: Sequence[str], gaps: np.ndarray, gold: np.ndarray, c: float) -> Mapping | None:
    """None if these pairs cannot show a direction: no preference among them, or a gap that is always 0."""
    from sklearn.linear_model import LogisticRegression

    if (gold == TIE).all() or not (scale := np.sqrt(np.mean(np.square(gaps), axis=0))).all():
        return None
    model = LogisticRegression(C=c, max_iter=1000).fit(
        np.concatenate([gaps, -gaps]) / scale,
        np.concatenate([gold, B - gold]),
        sample_weight=np.full(2 * len(gold), 0.5),  # Each pair still counts once against the penalty.
    )
    if TIE in model.classes_:
        weights = (model.coef_[A] - model.coef_[B]) / 2
        tie_logit = float(model.intercept_[TIE] - (model.intercept_[A] + model.intercept_[B]) / 2)
    else:
        weights, tie_logit = -model.coef_[0] / 2, None
    return Mapping(measures=tuple(measures), weights=tuple(weights / scale), tie_logit=tie_logit)
