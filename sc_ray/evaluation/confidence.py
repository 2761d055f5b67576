"""Can the judge's probabilities be believed, and which verdicts should go to people instead?"""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.data.predictions import PROBABILITIES
from sc_ray.evaluation.tallies import NO_ANSWER
from sc_ray.rubric.rubric import OVERALL

_STEPS = 10


class Bin(BaseModel):
    verdicts: int
    confidence: float
    accuracy: float


class Cut(BaseModel):
    """What is left to the judge if verdicts below `threshold` go to people."""

    threshold: float
    coverage: float
    accuracy: float


class Confidence(BaseModel):
    """A verdict's confidence is the probability that the judge gave it, or its share of sampled replies."""

    auc: float | None
    """The chance that a right verdict has more confidence than a wrong one."""
    calibration_error: float
    brier: float
    reliability: list[Bin]
    coverage: list[Cut]


def confidence_of(table: pd.DataFrame) -> np.ndarray:
    """For each row of an `answered` table. NaN where there is no answer, or no probability for it."""
    chances = table.reindex(columns=[*PROBABILITIES, "no answer"]).to_numpy(float)
    return chances[np.arange(len(table)), table.answer.to_numpy()]


def confidences(table: pd.DataFrame) -> dict[str, Confidence]:
    """For `overall`, and for the other `dimensions` together, where their verdicts have probabilities."""
    rows = pd.DataFrame(
        {"confidence": confidence_of(table), "right": (table.answer == table.gold).to_numpy()}, table.index
    )
    is_overall = table.dimension == OVERALL
    parts = {OVERALL: rows[is_overall], "dimensions": rows[~is_overall]}
    return {
        name: _confidence(part.dropna(), len(part)) for name, part in parts.items() if part.confidence.count()
    }


def without_probability(table: pd.DataFrame) -> int:
    return int((np.isnan(confidence_of(table)) & (table.answer != NO_ANSWER)).sum())


def _confidence(rows: pd.DataFrame, scored: int) -> Confidence:
    """A verdict without a confidence is among those `scored`, and is never covered."""
    tenth = (rows.confidence * _STEPS + 1e-9).astype(int).clip(upper=_STEPS - 1)
    bins = rows.groupby(tenth).agg(
        verdicts=("right", "size"), confidence=("confidence", "mean"), accuracy=("right", "mean")
    )
    thresholds = np.unique(np.quantile(rows.confidence, np.arange(_STEPS) / _STEPS, method="lower"))
    kept = ((threshold, rows.right[rows.confidence >= threshold]) for threshold in thresholds)
    right, wrong = rows.right.sum(), (~rows.right).sum()
    wins = rows.confidence.rank()[rows.right].sum() - right * (right + 1) / 2
    return Confidence(
        auc=wins / (right * wrong) if right and wrong else None,
        calibration_error=np.average((bins.confidence - bins.accuracy).abs(), weights=bins.verdicts),
        brier=np.square(rows.confidence - rows.right).mean(),
        reliability=[Bin(**row) for row in bins.to_dict("records")],
        coverage=[Cut(threshold=at, coverage=len(hits) / scored, accuracy=hits.mean()) for at, hits in kept],
    )
