"""The default fit: several measures in one mapping, learnt from the shares of the votes.

Shares say more than majorities do, but they give the chance of one listener's vote. So the weights come
from the shares, and a second step scales their held-out sums into chances of the majority's verdict.
"""

from collections.abc import Sequence

import numpy as np

from sc_ray.calibration.mapping import Mapping, fit_logistic, ranges_of
from sc_ray.calibration.targets import NO_MAJORITY, Targets
from sc_ray.evaluation.tallies import TIE, A, B

_PENALTIES = (10.0, 30.0, 100.0)
_NEGLIGIBLE = 0.05
"""A measure with less than this share of the largest weight is dropped, and then need not be computed."""


def fit_combined(
    targets: Targets, names: Sequence[str], directions: Sequence[int], folds: int, seed: int
) -> Mapping | None:
    """None if no measure points the listeners' way. A direction of 1 or -1 fixes the sign of that weight."""
    gaps, counts, gold = targets.gaps(names), targets.counts, targets.gold
    scale = np.sqrt(np.mean(np.square(gaps), axis=0))
    scaled = np.divide(gaps, scale, out=np.zeros_like(gaps), where=scale > 0)
    held_out = np.zeros((len(_PENALTIES), len(targets)))
    losses = np.zeros(len(_PENALTIES))
    for seen, held in targets.folds(folds, seed):
        for number, penalty in enumerate(_PENALTIES):
            weights, tie = _fit_shares(scaled[seen], counts[seen], directions, penalty)
            held_out[number, held] = scaled[held] @ weights
            losses[number] -= (counts[held] * _log_chances(held_out[number, held], tie)).sum()
    best = int(losses.argmin())
    weights, _ = _fit_shares(scaled, counts, directions, _PENALTIES[best])
    sizes = np.abs(weights)
    kept = np.argsort(-sizes)[: (sizes > _NEGLIGIBLE * sizes.max()).sum()]
    scored = gold != NO_MAJORITY
    fitted = fit_logistic(held_out[best, scored, None], gold[scored], c=10)
    if not len(kept) or fitted is None or fitted[0][0] <= 0:
        return None
    (sharpness,), tie_logit = fitted
    weights = sharpness * weights[kept] / scale[kept]
    measures = [names[number] for number in kept]
    ties = np.mean(gold[scored] == TIE)
    return Mapping(
        measures=tuple(measures),
        weights=tuple(weights),
        tie_logit=tie_logit,
        tie_margin=np.quantile(np.abs(gaps[scored][:, kept] @ weights), ties) if ties else 0,
        ranges=ranges_of(targets.sides(measures)),
    )


def _log_chances(lean: np.ndarray, tie: float) -> np.ndarray:
    logits = np.stack([lean, np.full_like(lean, tie), -lean], axis=1)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def _fit_shares(
    gaps: np.ndarray, counts: np.ndarray, directions: Sequence[int], penalty: float
) -> tuple[np.ndarray, float]:
    """Weights and a Tie logit by penalised likelihood. An average pair counts once, whatever its panel."""
    from scipy.optimize import minimize

    shares = counts / counts.sum(axis=1).mean()
    sizes = shares.sum(axis=1, keepdims=True)

    def loss_and_slope(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = point[:-1]
        log_chances = _log_chances(gaps @ weights, point[-1])
        excess = sizes * np.exp(log_chances) - shares
        slope = np.append((excess[:, A] - excess[:, B]) @ gaps + penalty * weights, excess[:, TIE].sum())
        return penalty * weights @ weights / 2 - (shares * log_chances).sum(), slope

    signs = [(0 if direction > 0 else None, 0 if direction < 0 else None) for direction in directions]
    tie = (-20, 20) if counts[:, TIE].any() else (-20, -20)
    start = np.zeros(gaps.shape[1] + 1)
    point = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", bounds=[*signs, tie]).x
    return point[:-1], point[-1]
