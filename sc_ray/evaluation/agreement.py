"""How close a rater's answers are to the listeners' majority.

The functions of this folder share one table, `answered`: a row for each pair and dimension with a majority,
repeated for each run and presentation order.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation import tallies
from sc_ray.rubric.rubric import CHOICES, OVERALL

HIGH_CONSENSUS = 0.8
KEYS = ["pair_id", "dimension"]

Rater = Callable[[pd.DataFrame], np.ndarray]
"""For each row of an `answered` table, the chances of A, Tie, B and no answer."""


class DimensionFigures(BaseModel):
    pairs: int
    macro_f1: float
    tie_rate: float
    majority_tie_rate: float
    tie_recall: float | None = None


class Figures(BaseModel):
    """Rates are fractions. A figure is None where there are no votes to compute it from."""

    overall_accuracy: float | None = None
    dimension_macro_f1: float | None = None
    tie_mae: float | None = None
    tie_recall: float | None = None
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


def judge(table: pd.DataFrame) -> np.ndarray:
    return np.eye(4)[table.answer.to_numpy()]


def listener(table: pd.DataFrame) -> np.ndarray:
    return np.pad(table[tallies.SHARES].to_numpy(), ((0, 0), (0, 1)))


def always_tie(table: pd.DataFrame) -> np.ndarray:
    return np.eye(4)[np.full(len(table), tallies.TIE)]


def guesser(table: pd.DataFrame) -> np.ndarray:
    return np.where((table.dimension == OVERALL).to_numpy()[:, None], [0.5, 0, 0.5, 0], [1 / 3] * 3 + [0])


def answered(predictions: pd.DataFrame, majorities: pd.DataFrame) -> pd.DataFrame:
    """The majorities, each with the judge's `answer` and the rest of its row."""
    if "run" not in predictions:
        predictions = predictions.assign(run=0, swapped=False)
    presentations = predictions[["run", "swapped"]].drop_duplicates().sort_values(["run", "swapped"])
    table = presentations.merge(majorities, how="cross").merge(predictions, "left", ["run", "swapped", *KEYS])
    numbers = table.verdict.map({choice: number for number, choice in enumerate(CHOICES)})
    return table.assign(answer=numbers.fillna(tallies.NO_ANSWER).astype(int))


def deciding(table: pd.DataFrame) -> pd.DataFrame:
    """The rows on Overall, or all of them in a test that has no Overall."""
    overall = table[table.dimension == OVERALL]
    return overall if len(overall) else table


def agreement(predictions: pd.DataFrame, votes: pd.DataFrame) -> Agreement:
    return agreement_of(answered(predictions, tallies.majorities(tallies.vote_counts(votes))))


def agreement_of(table: pd.DataFrame) -> Agreement:
    return Agreement(
        **dict(figures(table, judge)),
        human=figures(table, listener),
        pairs=table.pair_id.nunique(),
        overall_pairs=table.pair_id[table.dimension == OVERALL].nunique(),
        unanswered=int((table.answer == tallies.NO_ANSWER).sum()),
    )


def confusions(
    table: pd.DataFrame, rater: Rater, groups: np.ndarray | int = 0, count: int = 1
) -> dict[str, np.ndarray]:
    """By dimension, a matrix for each of `count` groups of rows."""
    dimension, names = pd.factorize(table.dimension, sort=True)
    cells = tallies.expected_confusions(
        table.gold.to_numpy(), rater(table), dimension * count + groups, len(names) * count
    )
    return dict(zip(names, cells.reshape(len(names), count, 3, 4), strict=True))


def figures(table: pd.DataFrame, rater: Rater) -> Figures:
    by_consensus = confusions(table, rater, (table.consensus >= HIGH_CONSENSUS).to_numpy(int), 2)
    matrices = {name: both.sum(axis=0) for name, both in by_consensus.items()}
    others = {name: matrix for name, matrix in matrices.items() if name != OVERALL}
    pairs = table.groupby("dimension").pair_id.nunique()
    low, high = by_consensus.get(OVERALL, np.zeros((2, 3, 4)))
    return Figures(
        **{name: float(value) for name, value in tallies.headline(matrices).items()},
        tie_recall=_tie_recall(sum(others.values(), np.zeros((3, 4)))),
        high_consensus_accuracy=float(tallies.accuracy(high)) if high.any() else None,
        low_consensus_accuracy=float(tallies.accuracy(low)) if low.any() else None,
        dimensions={name: _dimension(matrix, pairs[name]) for name, matrix in others.items()},
    )


def _tie_recall(matrix: np.ndarray) -> float | None:
    ties = matrix[tallies.TIE]
    return float(ties[tallies.TIE] / ties.sum()) if ties.any() else None


def _dimension(matrix: np.ndarray, pairs: int) -> DimensionFigures:
    tie_rate, majority_tie_rate = tallies.tie_rates(matrix)
    return DimensionFigures(
        pairs=pairs,
        macro_f1=float(tallies.macro_f1(matrix)),
        tie_rate=float(tie_rate),
        majority_tie_rate=float(majority_tie_rate),
        tie_recall=_tie_recall(matrix),
    )
