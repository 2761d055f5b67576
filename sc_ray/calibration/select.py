"""Screening measures against the listeners' majority by grouped out-of-fold prediction (section 4.1)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from sc_ray.calibration.mapping import Mapping, decide, fit_mapping, frequencies
from sc_ray.evaluation import scores
from sc_ray.runtime.settings import Settings


class CalibrateSettings(Settings):
    folds: int = Field(5, ge=2)
    c: float = Field(1.0, gt=0)
    """The inverse strength of the L2 penalty."""
    seed: int = Field(42, ge=0, lt=2**32)


class Screened(BaseModel):
    """One candidate's out-of-fold figures. The baseline is the candidate with no measures."""

    measures: tuple[str, ...]
    score: float
    """Macro-F1 for a dimension, accuracy for Overall."""
    log_loss: float
    beats_baseline: bool = False


class DimensionFit(BaseModel):
    pairs: int
    baseline: Screened
    screened: list[Screened]
    """Best first."""
    mappings: list[Mapping]
    """Those that beat the baseline, best first. A pair is judged by the first that has its measures."""
    frequencies: Mapping


@dataclass(frozen=True)
class Targets:
    """The dev pairs that have a majority on one dimension."""

    gaps: pd.DataFrame
    """A's value minus B's, a column for each measure; NaN where it is absent."""
    gold: np.ndarray
    groups: np.ndarray
    may_tie: bool


def select(
    targets: Targets, candidates: Sequence[tuple[str, ...]], settings: CalibrateSettings
) -> tuple[DimensionFit, np.ndarray]:
    """The fit, and each pair's verdict from mappings that never saw its group."""
    from sklearn.model_selection import GroupKFold

    count = min(settings.folds, len(set(targets.groups)))
    splitter = GroupKFold(count, shuffle=True, random_state=settings.seed)
    folds = list(splitter.split(targets.gold, groups=targets.groups))
    prior = np.zeros((len(targets.gold), 3))
    for seen, held in folds:
        prior[held] = frequencies(targets.gold[seen], targets.may_tie).probabilities(np.zeros(0))
    # Taken fold by fold, the commonest class of an even split would be the rarer one among the held out.
    commonest = np.full_like(targets.gold, np.bincount(targets.gold).argmax())
    baseline = _scored((), targets, prior, commonest)

    screened, predicted = [], {}
    for names in candidates:
        predicted[names] = _out_of_fold(targets, names, folds, settings.c)
        if not np.isnan(predicted[names]).all():
            # Pairs without the measure get the baseline's answer, so all candidates face the same pairs.
            probabilities = np.where(np.isnan(predicted[names]), prior, predicted[names])
            result = _scored(names, targets, probabilities, decide(probabilities, targets.may_tie))
            # Guessing at random beats a constant answer on macro-F1, but not on log loss.
            result.beats_baseline = result.score > baseline.score and result.log_loss < baseline.log_loss
            screened.append(result)
    screened.sort(key=lambda result: (not result.beats_baseline, -result.score, result.log_loss))

    kept = [result.measures for result in screened if result.beats_baseline]
    everything = np.arange(len(targets.gold))
    # Where the judge has no measure it falls back on the frequencies, but it never guesses Overall.
    held_out = prior if targets.may_tie or not kept else np.full_like(prior, np.nan)
    for names in reversed(kept):
        held_out = np.where(np.isnan(predicted[names]), held_out, predicted[names])
    fit = DimensionFit(
        pairs=len(targets.gold),
        baseline=baseline,
        screened=screened,
        mappings=[mapping for names in kept if (mapping := _fit(targets, names, everything, settings.c))],
        frequencies=frequencies(targets.gold, targets.may_tie),
    )
    return fit, np.where(np.isnan(held_out[:, 0]), scores.NO_ANSWER, decide(held_out, targets.may_tie))


def _fit(targets: Targets, names: tuple[str, ...], rows: np.ndarray, c: float) -> Mapping | None:
    gaps = targets.gaps[list(names)].to_numpy()[rows]
    present = ~np.isnan(gaps).any(axis=1)
    return fit_mapping(names, gaps[present], targets.gold[rows][present], c)


def _out_of_fold(
    targets: Targets, names: tuple[str, ...], folds: list[tuple[np.ndarray, np.ndarray]], c: float
) -> np.ndarray:
    probabilities = np.full((len(targets.gold), 3), np.nan)
    for seen, held in folds:
        if mapping := _fit(targets, names, seen, c):
            probabilities[held] = mapping.probabilities(targets.gaps[list(names)].to_numpy()[held])
    return probabilities


def _scored(
    names: tuple[str, ...], targets: Targets, probabilities: np.ndarray, answers: np.ndarray
) -> Screened:
    matrix = scores.confusion(targets.gold, answers)
    of_gold = probabilities[np.arange(len(answers)), targets.gold]
    return Screened(
        measures=names,
        score=float(scores.macro_f1(matrix) if targets.may_tie else scores.accuracy(matrix)),
        log_loss=float(-np.log(of_gold.clip(1e-3)).mean()),
    )
