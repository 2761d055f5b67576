"""How close a judge's votes are to the listeners'."""

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import scores
from sc_ray.rubric.rubric import CHOICES, OVERALL

HIGH_CONSENSUS = 0.8


class DimensionFigures(BaseModel):
    pairs: int
    macro_f1: float
    tie_rate: float
    majority_tie_rate: float


class Figures(BaseModel):
    """Rates are fractions. A figure is None where there are no votes to compute it from."""

    overall_accuracy: float | None = None
    dimension_macro_f1: float | None = None
    tie_mae: float | None = None
    high_consensus_accuracy: float | None = None
    low_consensus_accuracy: float | None = None
    dimensions: dict[str, DimensionFigures] = {}


class Agreement(Figures):
    human: Figures
    """One listener drawn at random, against the majority that includes that listener."""
    pairs: int
    overall_pairs: int
    unanswered: int
    """Verdicts that are missing or are errors. They count as wrong."""

    def rank(self) -> tuple[float, float]:
        """Checkpoints and judges are chosen by Overall accuracy; macro-F1 breaks a draw."""
        return self.overall_accuracy or 0, self.dimension_macro_f1 or 0


def answered(predictions: pd.DataFrame, votes: pd.DataFrame) -> pd.DataFrame:
    """The listeners' majorities, each with the judge's `answer`."""
    keys = ["pair_id", "dimension"]
    table = scores.majorities(votes).merge(predictions[[*keys, "verdict"]], on=keys, how="left")
    numbers = table.verdict.map({choice: number for number, choice in enumerate(CHOICES)})
    return table.assign(answer=numbers.fillna(scores.NO_ANSWER).astype(int))


def agreement(predictions: pd.DataFrame, votes: pd.DataFrame) -> Agreement:
    table = answered(predictions, votes)
    return Agreement(
        **dict(_figures(table, human=False)),
        human=_figures(table, human=True),
        pairs=table.pair_id.nunique(),
        overall_pairs=int((table.dimension == OVERALL).sum()),
        unanswered=int((table.answer == scores.NO_ANSWER).sum()),
    )


def _figures(table: pd.DataFrame, human: bool) -> Figures:
    def matrix(rows: pd.DataFrame) -> np.ndarray:
        if human:
            return scores.listener_confusion(rows.gold.to_numpy(), rows[scores.SHARES].to_numpy())
        return scores.confusion(rows.gold.to_numpy(), rows.answer.to_numpy())

    def accuracy(rows: pd.DataFrame) -> float | None:
        return float(scores.accuracy(matrix(rows))) if len(rows) else None

    matrices = {str(name): matrix(rows) for name, rows in table.groupby("dimension")}
    headline = scores.headline(matrices, overall=matrices.pop(OVERALL, None))
    overall = table[table.dimension == OVERALL]
    return Figures(
        **{name: float(value) for name, value in headline.items()},
        high_consensus_accuracy=accuracy(overall[overall.consensus >= HIGH_CONSENSUS]),
        low_consensus_accuracy=accuracy(overall[overall.consensus < HIGH_CONSENSUS]),
        dimensions={name: _dimension(counts) for name, counts in matrices.items()},
    )


def _dimension(matrix: np.ndarray) -> DimensionFigures:
    tie_rate, majority_tie_rate = scores.tie_rates(matrix)
    return DimensionFigures(
        pairs=round(matrix.sum()),
        macro_f1=float(scores.macro_f1(matrix)),
        tie_rate=float(tie_rate),
        majority_tie_rate=float(majority_tie_rate),
    )
