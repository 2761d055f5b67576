"""How well the listeners agree with each other (the paper's appendices A.3 and A.4), from `vote_counts`."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import Figures, figures, judge
from sc_ray.rubric.rubric import OVERALL

_FOLDS = 5
_FEWEST_PAIRS = 20


class Reliability(BaseModel):
    pairwise_agreement: float
    """How often two listeners of the same pair vote alike."""
    alpha: float | None
    """Krippendorff's, for nominal votes. None if every vote is the same."""


class Explained(BaseModel):
    """How well the sum of the dimensions' votes predicts the Overall majority, out of fold."""

    pairs: int
    accuracy: float
    log_loss: float
    brier: float


def leave_one_out(counts: pd.DataFrame) -> Figures | None:
    """Each listener against the strict majority of the others, where they have one."""
    cast, parts = counts.to_numpy(), []
    for answer, own in enumerate(np.eye(3, dtype=int)):
        others = tallies.majorities((counts - own).loc[(cast[:, answer] > 0) & (cast.sum(axis=1) > 1)])
        share = (counts.iloc[:, answer] / cast.sum(axis=1)).rename("share")
        parts.append(others.join(share, on=["pair_id", "dimension"]).assign(answer=answer))
    table = pd.concat(parts)
    return figures(table, lambda rows: judge(rows) * rows[["share"]].to_numpy()) if len(table) else None


def reliability(counts: pd.DataFrame) -> dict[str, Reliability]:
    """By dimension, over the pairs with two or more votes."""
    result = {}
    for name, rows in counts[counts.sum(axis="columns") > 1].groupby("dimension"):
        cast = rows.to_numpy(float)
        panel, classes = cast.sum(axis=1), cast.sum(axis=0)
        alike = (cast * (cast - 1)).sum(axis=1) / (panel * (panel - 1))
        by_chance = (classes * (classes - 1)).sum() / (panel.sum() * (panel.sum() - 1))
        observed = np.average(alike, weights=panel)
        alpha = (observed - by_chance) / (1 - by_chance) if by_chance < 1 else None
        result[str(name)] = Reliability(pairwise_agreement=alike.mean(), alpha=alpha)
    return result


def leanings(counts: pd.DataFrame) -> pd.Series:
    """By pair_id, the share of votes for A less that for B, summed over the dimensions other than Overall."""
    rows = counts[counts.index.get_level_values("dimension") != OVERALL]
    return ((rows.A - rows.B) / rows.sum(axis="columns")).groupby("pair_id").sum()


def explain_overall(counts: pd.DataFrame, majorities: pd.DataFrame, groups: pd.Series) -> Explained | None:
    """`groups` gives each pair_id's group. None without enough pairs that have votes of both kinds."""
    gold = majorities[majorities.dimension == OVERALL].set_index("pair_id").gold
    lean, gold = leanings(counts).align(gold, join="inner")
    folds = pd.factorize(groups.reindex(gold.index), sort=True)[0] % _FOLDS
    if len(gold) < _FEWEST_PAIRS or not folds.any():
        return None
    inputs, is_a = np.column_stack([np.ones(len(lean)), lean]), (gold == tallies.A).to_numpy()
    logits = np.zeros(len(gold))
    for held_out in (folds == fold for fold in np.unique(folds)):
        logits[held_out] = inputs[held_out] @ _logistic(inputs[~held_out], is_a[~held_out])
    return Explained(
        pairs=len(gold),
        accuracy=((logits > 0) == is_a).mean(),
        log_loss=np.logaddexp(0, np.where(is_a, -logits, logits)).mean(),
        brier=np.square(tallies.sigmoid(logits) - is_a).mean(),
    )


def _logistic(inputs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """An intercept and a slope with C=1. scikit-learn would take longer to import than `evaluate` may."""
    weights, penalty = np.zeros(2), np.diag([1e-3, 1])
    for _ in range(25):
        chances = tallies.sigmoid(inputs @ weights)
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + penalty
        weights += np.linalg.solve(curvature, inputs.T @ (outcomes - chances) - penalty @ weights)
    return weights
