"""Calibrating every dimension of a rubric on the dev pairs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pydantic import BaseModel

from sc_ray.calibration.select import CalibrateSettings, DimensionFit, Targets, select
from sc_ray.data.pairs import metric_names
from sc_ray.data.splits import group_keys
from sc_ray.evaluation import scores
from sc_ray.evaluation.agreement import Agreement, agreement
from sc_ray.measures.catalogue import is_candidate
from sc_ray.rubric.rubric import CHOICES, OVERALL, Rubric
from sc_ray.runtime.errors import UserError

MIN_PAIRS = 10


class Calibration(BaseModel):
    dimensions: dict[str, DimensionFit]
    dev: Agreement
    """Of the out-of-fold verdicts."""
    notes: list[str]


def require_votes(votes: pd.DataFrame, rubric: Rubric) -> None:
    """Refuse too few dev votes before any audio is measured."""
    counts = _majorities(votes).dimension.value_counts()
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
    notes = []
    usable = measured[measured.error == ""].sort_values("pair_id")
    if len(usable) < len(measured):
        first = measured.error[measured.error != ""].iloc[0]
        notes.append(f"{len(measured) - len(usable)} dev pairs could not be measured. The first: {first}")
    usable_votes = votes[votes.pair_id.isin(usable.pair_id)]
    try:
        require_votes(usable_votes, rubric)
    except UserError as error:
        raise UserError(" ".join([*notes, str(error)])) from error
    if not (votes.dimension == OVERALL).any():
        notes.append("There are no Overall votes, so Overall follows the sum of the dimensions' votes.")

    names = [*(name for name in measures if f"{name}_a" in usable), *metric_names(usable)]
    gaps = pd.DataFrame(
        {name: usable[f"{name}_a"] - usable[f"{name}_b"] for name in names}, index=usable.index
    )
    gaps, usable = gaps.set_axis(usable.pair_id), usable.set_axis(usable.pair_id.to_numpy())
    majorities = _majorities(usable_votes)
    fits: dict[str, DimensionFit] = {}
    held_out = []
    for dimension in rubric.names:
        rows = majorities[majorities.dimension == dimension]
        groups = group_keys(usable.loc[rows.pair_id]).to_numpy()
        targets = Targets(gaps.loc[rows.pair_id], rows.gold.to_numpy(), groups, may_tie=dimension != OVERALL)
        candidates: list[tuple[str, ...]] = [(name,) for name in names if is_candidate(name, dimension)]
        retained = tuple(sorted({fit.mappings[0].measures[0] for fit in fits.values() if fit.mappings}))
        if dimension == OVERALL and len(retained) > 1:
            candidates.append(retained)
        fits[dimension], answers = select(targets, candidates, settings)
        held_out.append(rows[["pair_id", "dimension"]].assign(verdict=np.array([*CHOICES, ""])[answers]))
        if not fits[dimension].mappings:
            answer = "undecided" if dimension == OVERALL else "Tie"
            notes.append(f"No measure beats the class frequencies on {dimension}, so it is always {answer}.")
    verdicts = pd.concat(held_out)
    refused = verdicts.pair_id[verdicts.verdict == ""]
    if len(refused):
        notes.append(f"No kept measure gives Overall on {len(refused)} dev pairs, such as {refused.iloc[0]}.")
    dev = agreement(verdicts[~verdicts.pair_id.isin(refused)], votes[votes.dimension.isin(rubric.names)])
    return Calibration(dimensions=fits, dev=dev, notes=notes)


def _majorities(votes: pd.DataFrame) -> pd.DataFrame:
    """Without Overall votes, the equal-weight sum of the dimensions stands in (appendix A.3)."""
    if len(votes) and not (votes.dimension == OVERALL).any():
        signs = votes.assign(sign=votes.verdict.map({"A": 1, "Tie": 0, "B": -1}))
        lean = signs.groupby(["pair_id", "dimension"]).sign.mean().groupby("pair_id").sum().round(9)
        verdicts = lean[lean != 0].gt(0).map({True: "A", False: "B"}).rename("verdict").reset_index()
        votes = pd.concat([votes, verdicts.assign(dimension=OVERALL)])
    return scores.majorities(votes)
