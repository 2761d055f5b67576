"""Is a judge listening? Baselines that hear nothing, and its score on systems that it never heard."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sc_ray.calibration.combine import fit_combined
from sc_ray.calibration.select import CalibrateSettings, Checks, DimensionFit, Fitter, HeldOut, held_out
from sc_ray.calibration.targets import NO_MAJORITY, Targets
from sc_ray.data.pairs import pairs_of
from sc_ray.evaluation.tallies import NO_ANSWER

_MOST_SYSTEMS = 30


def run_checks(
    targets: Targets, table: pd.DataFrame, fit: DimensionFit, fitter: Fitter, settings: CalibrateSettings
) -> Checks:
    """`table` has the targets' pairs, measured and in their order."""
    checks = Checks()
    if "seconds_a" in table:
        checks.lengths_only = _score_of(_lengths(table), targets, settings)
    if {"system_a", "system_b"} <= set(table):
        sides = table[["system_a", "system_b"]].to_numpy()
        counts = pd.Series(sides[sides != ""]).value_counts()
        if len(counts) > 1:
            is_system = sides[:, None, :] == counts.index.to_numpy()[:_MOST_SYSTEMS, None]
            checks.systems_only = _score_of(is_system.astype(float), targets, settings)
            if fit.mappings:
                checks.unseen_system = _unseen(targets, is_system.any(axis=2), fit, fitter)
    return checks


def _lengths(table: pd.DataFrame) -> np.ndarray:
    """By pair, kind and side: seconds, their distance from the reference's, and the text's length."""
    seconds = np.log(table[["seconds_a", "seconds_b"]].to_numpy())
    off_reference = np.abs(seconds - np.log(table[["seconds_reference"]].to_numpy()))
    letters = [[len(pair.texts.get(side, "")) for side in ("text_a", "text_b")] for pair in pairs_of(table)]
    return np.nan_to_num(np.stack([seconds, off_reference, np.log1p(letters)], axis=1))


def _score_of(values: np.ndarray, targets: Targets, settings: CalibrateSettings) -> float:
    names = tuple(map(str, range(values.shape[1])))
    deaf = replace(targets, names=list(names), values=values)
    result = held_out(
        deaf,
        names,
        lambda seen, _: fit_combined(seen, names, [0] * len(names), settings.folds, settings.seed),
        targets.folds(settings.folds, settings.seed),
    )
    return targets.score(_or_commonest(result, targets))


def _unseen(targets: Targets, involves: np.ndarray, fit: DimensionFit, fitter: Fitter) -> float | None:
    """A pair counts once for each of its systems. None if leaving a system out leaves too little to fit."""
    rows, answers = [], []
    for column in involves.T:
        if (targets.gold[~column] != NO_MAJORITY).sum() > 1:
            folds = [(np.flatnonzero(~column), np.flatnonzero(column))]
            result = held_out(targets, fit.screened[0].measures, fitter, folds)
            rows.append(np.flatnonzero(column))
            answers.append(_or_commonest(result, targets)[column])
    if not rows or (targets.gold[np.concatenate(rows)] == NO_MAJORITY).all():
        return None
    return targets[np.concatenate(rows)].score(np.concatenate(answers))


def _or_commonest(result: HeldOut, targets: Targets) -> np.ndarray:
    return np.where(result.answers == NO_ANSWER, targets.commonest, result.answers)
