"""Majorities, confusion matrices and the scores read from them (the paper's appendices A.4 and C.3).

Verdicts are numbered as in `CHOICES`. A confusion matrix has the listeners' majority in its rows and the
answer in its columns, with a fourth column for no answer.
"""

import numpy as np
import pandas as pd

from sc_ray.rubric.rubric import CHOICES, OVERALL

A, TIE, B, NO_ANSWER = range(4)
SHARES = ["share_a", "share_tie", "share_b"]


def vote_counts(votes: pd.DataFrame) -> pd.DataFrame:
    """The votes for A, Tie and B, by pair_id and dimension."""
    counts = votes.groupby(["pair_id", "dimension", "verdict"]).size().unstack(fill_value=0)
    return counts.reindex(columns=list(CHOICES), fill_value=0)


def majorities(counts: pd.DataFrame) -> pd.DataFrame:
    """Of `vote_counts`, each pair and dimension with a strict majority: its `gold` verdict and the shares."""
    shares = counts.div(counts.sum(axis="columns"), axis="index").set_axis(SHARES, axis="columns")
    table = shares.assign(gold=shares.to_numpy().argmax(axis=1), consensus=shares.max(axis="columns"))
    return table[table.consensus > 0.5].reset_index()


def confusion(gold: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return np.bincount(gold * 4 + answers, minlength=12).reshape(3, 4).astype(float)


def expected_confusions(gold: np.ndarray, chances: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """A matrix for each of `count` groups of rows, from each row's chances of the four answers."""
    columns = [np.bincount(groups * 3 + gold, weights, 3 * count) for weights in chances.T]
    return np.stack(columns, axis=-1).reshape(count, 3, 4)


def accuracy(matrix: np.ndarray) -> np.ndarray:
    return np.trace(matrix, axis1=-2, axis2=-1) / matrix.sum(axis=(-2, -1))


def macro_f1(matrix: np.ndarray) -> np.ndarray:
    """The mean over A, Tie and B. A class that neither occurs nor is answered scores 0."""
    hits = np.diagonal(matrix, axis1=-2, axis2=-1)
    sizes = matrix.sum(axis=-1) + matrix.sum(axis=-2)[..., :3]
    return np.divide(2 * hits, sizes, out=np.zeros_like(sizes), where=sizes > 0).mean(axis=-1)


def tie_rates(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often the answer is Tie, and how often the majority is."""
    total = matrix.sum(axis=(-2, -1))
    return matrix[..., TIE].sum(axis=-1) / total, matrix[..., TIE, :].sum(axis=-1) / total


def headline(matrices: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The three headline figures from each dimension's matrices, where there are votes for them.

    Leading axes are kept. A figure is NaN where one of its matrices is empty.
    """
    figures = {"overall_accuracy": accuracy(matrices[OVERALL])} if OVERALL in matrices else {}
    if others := [matrix for name, matrix in matrices.items() if name != OVERALL]:
        stacked = np.stack(others)
        answered, majority = tie_rates(stacked)
        figures["dimension_macro_f1"] = np.where(np.isnan(majority), np.nan, macro_f1(stacked)).mean(axis=0)
        figures["tie_mae"] = np.abs(answered - majority).mean(axis=0)
    return figures


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(logits / 2)) / 2
