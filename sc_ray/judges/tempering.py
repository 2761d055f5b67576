"""Temperature scaling: it makes a model's verdict probabilities honest, and changes no verdict."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sc_ray.data.predictions import PROBABILITIES
from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import answered
from sc_ray.judges.judge import Judgment
from sc_ray.rubric.rubric import OVERALL

Temperatures = dict[str, float]
"""By dimension. One that is missing is 1."""

_CANDIDATES = np.geomspace(0.25, 64, 161)
_LEAST = 1e-12


def fit_temperatures(predictions: pd.DataFrame, votes: pd.DataFrame) -> Temperatures:
    """For each dimension, the temperature with the least log loss on the listeners' majority."""
    table = answered(predictions, tallies.majorities(tallies.vote_counts(votes)))
    temperatures = {}
    for name, rows in table[table.answer != tallies.NO_ANSWER].groupby("dimension"):
        raw, gold = rows[PROBABILITIES].to_numpy(float), (np.arange(len(rows)), rows.gold.to_numpy())
        losses = [-np.log(_tempered(raw, str(name), value)[gold]).sum() for value in _CANDIDATES]
        # A few pairs that are all right would otherwise make the judge certain.
        temperatures[str(name)] = float(_CANDIDATES[np.argmin(losses + np.log(_CANDIDATES) ** 2 / 2)])
    return temperatures


def tempered(judgment: Judgment, temperatures: Mapping[str, float]) -> Judgment:
    verdicts = dict(judgment.verdicts)
    for name in verdicts.keys() & temperatures.keys():
        item = verdicts[name]
        shares = _tempered(np.array([item.p_a, item.p_tie, item.p_b]), name, temperatures[name])
        verdicts[name] = item.model_copy(update=dict(zip(PROBABILITIES, shares.tolist(), strict=True)))
    return judgment.model_copy(update={"verdicts": verdicts})


def _tempered(shares: np.ndarray, dimension: str, temperature: float) -> np.ndarray:
    weights = np.maximum(shares, _LEAST) ** (1 / temperature) * [1, dimension != OVERALL, 1]
    return weights / weights.sum(axis=-1, keepdims=True)
