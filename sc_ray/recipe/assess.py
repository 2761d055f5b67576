"""The functions behind `evaluate` and `rank`, which work from tables alone."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.data.layout import Tables
from sc_ray.data.pairs import CANDIDATES, SYSTEMS, read_pairs
from sc_ray.data.predictions import Files, read_predictions
from sc_ray.data.study import Study, read_study
from sc_ray.data.tables import has_pair_in, require_columns
from sc_ray.data.votes import read_votes
from sc_ray.evaluation.agreement import KEYS
from sc_ray.evaluation.evaluate import Evaluation, score_predictions
from sc_ray.evaluation.ranking import Ranking, rank_systems
from sc_ray.evaluation.shortcuts import probe_clips
from sc_ray.recipe.config import load_config
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location
from sc_ray.runtime.words import first_few


def evaluate(
    predictions: Files,
    votes: Location,
    pairs: Location | None = None,
    against: Files | None = None,
    *,
    swapped: Files = (),
    by: str | Sequence[str] = (),
    probe_audio: bool = False,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Evaluation:
    """Score a judge's votes against the listeners'. Several files of predictions are seeds of one judge.

    With `pairs`, every voted pair of the splits that the predictions touch counts, and one without a
    prediction is wrong. Without it, the predicted pairs count. `swapped` holds the verdicts with B
    presented first. `probe_audio` opens the clips, to see whether the judge favours the louder or longer,
    and whether the times in its rationales exist.
    """
    settings = load_config(config, overrides)
    if not pairs and (by or probe_audio):
        raise UserError("--by and --probe-audio need the pairs table. Give --pairs.")
    ours = read_predictions(predictions, swapped, settings.tables.predictions)
    other = read_predictions(against, layout=settings.tables.predictions) if against else None
    scored, voted_pairs = _scored(ours, votes, pairs, settings.tables)
    notes = [
        note for table in (ours, other) if table is not None for note in _unmatched(table, scored, votes)
    ]
    probe = None
    if pairs and probe_audio:
        require_columns(scored.pairs, CANDIDATES, pairs)
        probe = probe_clips(scored.pairs)
    result = score_predictions(
        ours, scored, other, [*settings.evaluate.by, *([by] if isinstance(by, str) else by)], probe
    )
    result.voted_pairs_left_out = voted_pairs - len(scored.pairs)
    if len(raters := ours.rater[~ours.swapped].unique()) > 1:
        notes.append(f"{', '.join(raters)} are pooled as seeds of one judge. To compare two, use --against.")
    result.notes += notes
    return result


def rank(
    votes: Location, pairs: Location, config: Location | None = None, overrides: Sequence[str] = ()
) -> Ranking:
    """Rank the systems of the pairs table on each dimension, from people's votes or a judge's."""
    tables = load_config(config, overrides).tables
    table = read_pairs(pairs, tables.pairs, needs_audio=False)
    require_columns(table, SYSTEMS, pairs)
    cast = read_votes(votes, by_judge=True, layout=tables.votes)
    is_known = has_pair_in(cast, table)
    if not is_known.any():
        raise UserError(f"No vote in {votes} is on a pair_id of {pairs}. Check that they match.")
    ranking = rank_systems(cast[is_known], table)
    if not ranking.dimensions:
        raise UserError(f"Every vote in {votes} is blank, an error, or not between two different systems.")
    if not is_known.all():
        ranking.notes.append(f"{_rows(votes, cast[~is_known])} are on pairs that are not in {pairs}.")
    return ranking


def _scored(ours: pd.DataFrame, votes: Location, pairs: Location | None, tables: Tables) -> tuple[Study, int]:
    """What the predictions answer for, and how many voted pairs there are in all."""
    if pairs:
        study = read_study(pairs, votes, tables, needs_audio=False)
        splits = study.pairs.split[has_pair_in(study.pairs, ours)].unique()
        return study.only(*splits).voted(), study.votes.pair_id.nunique()
    everyone = read_votes(votes, layout=tables.votes)
    predicted = everyone[has_pair_in(everyone, ours)]
    return Study(predicted[["pair_id"]].drop_duplicates(), predicted), everyone.pair_id.nunique()


def _unmatched(predictions: pd.DataFrame, scored: Study, votes: Location) -> list[str]:
    """A note for each file with predictions that match no votes. A file with no others is a mistake."""
    voted = scored.votes[KEYS].drop_duplicates().assign(is_voted=True)
    rows = predictions[["file", *KEYS]].reset_index(names="row").merge(voted, "left", KEYS).set_index("row")
    notes = []
    for file, part in rows.groupby("file", sort=False):
        lost = part[part.is_voted.isna()]
        if len(lost):
            first = f"row {lost.index[0]} has {lost.pair_id.iloc[0]!r} on {lost.dimension.iloc[0]!r}"
            if len(lost) == len(part):
                raise UserError(
                    f"No prediction in {file} ({first}) has votes in {votes} to be scored against. "
                    "Check that they are from the same test and split, and name the dimensions alike."
                )
            notes.append(f"{_rows(str(file), lost)} match none of the scored votes: {first}.")
    return notes


def _rows(path: Location, rows: pd.DataFrame) -> str:
    return f"{path}: {len(rows)} verdicts (rows {first_few(rows.index.unique(), 5)})"
