"""Calibrating every dimension of a rubric on the dev pairs."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from sc_ray.calibration.checks import run_checks
from sc_ray.calibration.recipes import candidates_for, fitter_for
from sc_ray.calibration.select import CalibrateSettings, DimensionFit, HeldOut, select
from sc_ray.calibration.targets import NO_MAJORITY, Targets
from sc_ray.data.pairs import Hints, languages_of, metric_names
from sc_ray.data.splits import group_keys
from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import Agreement, agreement
from sc_ray.evaluation.panel import leanings
from sc_ray.rubric.rubric import CHOICES, OVERALL, Rubric
from sc_ray.runtime.errors import UserError

MIN_PAIRS = 10
MIN_LANGUAGE_PAIRS = 100


class Calibration(BaseModel):
    dimensions: dict[str, DimensionFit]
    dev: Agreement
    """Of the out-of-fold verdicts."""
    notes: list[str]
    out_of_fold: dict[str, Hints] = Field({}, exclude=True)
    """By pair_id: hints for the dev pairs from fits that never saw them. A saved judge does not keep them."""


def require_votes(votes: pd.DataFrame, rubric: Rubric) -> None:
    """Refuse too few dev votes before any audio is measured."""
    counts = tallies.majorities(tallies.vote_counts(_with_overall(votes))).dimension.value_counts()
    for name in rubric.names:
        if (have := counts.get(name, 0)) < MIN_PAIRS:
            raise UserError(
                f"Calibrating {name} takes {MIN_PAIRS} dev pairs on which most listeners agree, and there "
                f"are {have}. Collect votes on {MIN_PAIRS - have} more, or give a rubric without it."
            )


def fit_calibration(
    measured: pd.DataFrame,
    measures: Sequence[str],
    votes: pd.DataFrame,
    rubric: Rubric,
    settings: CalibrateSettings,
) -> Calibration:
    """Select and fit. `measured` holds the voted dev pairs with their measures, and `votes` their votes."""
    notes: list[str] = []
    table = _usable(measured, votes, rubric, notes)
    names = [*(name for name in measures if f"{name}_a" in table), *metric_names(table)]
    counts = tallies.vote_counts(_with_overall(votes[votes.pair_id.isin(table.pair_id)]))
    if not (votes.dimension == OVERALL).any():
        notes.append("There are no Overall votes, so Overall follows the sum of the dimensions' votes.")
    groups = group_keys(table)
    if (short := settings.folds - groups.nunique()) > 0:
        notes.append(
            f"Dev has only {groups.nunique()} groups, so its figures are rough. Add {short} or more."
        )

    fits: dict[str, DimensionFit] = {}
    verdicts, out_of_fold = [], defaultdict[str, Hints](dict)
    for dimension in rubric.names:
        targets = Targets.of(
            table, names, counts.xs(dimension, level="dimension"), groups, dimension != OVERALL
        )
        fit, held_out = _fit_dimension(dimension, targets, table.loc[targets.pair_ids], fits, settings, notes)
        fits[dimension] = fit
        answers = np.array([*CHOICES, ""])[held_out.answers]
        verdicts.append(
            pd.DataFrame({"pair_id": targets.pair_ids, "dimension": dimension, "verdict": answers})
        )
        for mapping in fit.mappings if dimension != OVERALL else ():
            for row in np.flatnonzero(targets.having(mapping.measures)):
                out_of_fold[targets.pair_ids[row]][dimension] = tuple(held_out.probabilities[row].tolist())
        if not fit.mappings:
            answer = "undecided" if dimension == OVERALL else "Tie"
            notes.append(f"No measure beats the class frequencies on {dimension}, so it is always {answer}.")
        elif targets.may_tie and fit.mappings[0].tie_logit is None:
            notes.append(f"The majority is never Tie on {dimension}, so the judge ties only on equal clips.")
    predictions = pd.concat(verdicts)
    refused = predictions.pair_id[predictions.verdict == ""]
    if len(refused):
        notes.append(f"No kept measure gives Overall on {len(refused)} dev pairs, such as {refused.iloc[0]}.")
    dev = agreement(
        predictions[~predictions.pair_id.isin(refused)], votes[votes.dimension.isin(rubric.names)]
    )
    return Calibration(dimensions=fits, dev=dev, notes=notes, out_of_fold=out_of_fold)


def _usable(measured: pd.DataFrame, votes: pd.DataFrame, rubric: Rubric, notes: list[str]) -> pd.DataFrame:
    """The pairs without an error, indexed by pair_id."""
    table = measured[measured.error == ""].sort_values("pair_id")
    if len(table) < len(measured):
        first = measured.error[measured.error != ""].iloc[0]
        notes.append(f"{len(measured) - len(table)} dev pairs could not be measured. The first: {first}")
    try:
        require_votes(votes[votes.pair_id.isin(table.pair_id)], rubric)
    except UserError as error:
        raise UserError(" ".join([*notes, str(error)])) from error
    return table.set_axis(table.pair_id.to_numpy())


def _fit_dimension(
    dimension: str,
    targets: Targets,
    table: pd.DataFrame,
    earlier: dict[str, DimensionFit],
    settings: CalibrateSettings,
    notes: list[str],
) -> tuple[DimensionFit, HeldOut]:
    """Fit on all pairs, then put first the fit of any pair of languages that does better on its own."""
    fitter = fitter_for(dimension, settings)

    def screen(part: Targets) -> tuple[DimensionFit, HeldOut]:
        return select(part, candidates_for(dimension, part, earlier.values(), settings), fitter, settings)

    fit, held_out = screen(targets)
    fit.checks = run_checks(targets, table, fit, fitter, settings)
    languages = languages_of(table).to_numpy()
    for name in np.unique(languages) if len(set(languages)) > 1 else ():
        rows = np.flatnonzero(languages == name)
        part, subject = targets[rows], f"On {dimension}, {name}"
        if (short := MIN_LANGUAGE_PAIRS - (part.gold != NO_MAJORITY).sum()) > 0:
            notes.append(
                f"{subject} is pooled with the other languages: its own fit takes {short} more pairs."
            )
            continue
        own, own_held_out = screen(part)
        if own.mappings and part.log_loss(own_held_out.probabilities) < part.log_loss(
            held_out.probabilities[rows]
        ):
            fit.mappings[:0] = [
                mapping.model_copy(update={"languages": str(name)}) for mapping in own.mappings
            ]
            held_out.probabilities[rows], held_out.answers[rows] = (
                own_held_out.probabilities,
                own_held_out.answers,
            )
            notes.append(f"{subject} has its own fit.")
        else:
            notes.append(f"{subject} is pooled with the other languages, which did better than its own fit.")
    return fit, held_out


def _with_overall(votes: pd.DataFrame) -> pd.DataFrame:
    """Without Overall votes, the equal-weight sum of the dimensions stands in (appendix A.3)."""
    if votes.empty or (votes.dimension == OVERALL).any():
        return votes
    lean = leanings(tallies.vote_counts(votes)).round(9)
    verdicts = lean[lean != 0].gt(0).map({True: "A", False: "B"}).rename("verdict").reset_index()
    return pd.concat([votes, verdicts.assign(dimension=OVERALL)])
