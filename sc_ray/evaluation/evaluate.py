"""`sc-ray evaluate`: decide which votes a table of predictions answers for, and score it."""

import pandas as pd

from sc_ray.data.splits import group_keys
from sc_ray.data.study import Study, read_study
from sc_ray.data.votes import read_predictions, read_votes
from sc_ray.evaluation.agreement import Agreement, agreement, answered
from sc_ray.evaluation.bootstrap import Difference, paired_differences
from sc_ray.evaluation.scores import NO_ANSWER
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location


class Evaluation(Agreement):
    splits: list[str]
    voted_pairs_left_out: int = 0
    clusters: int
    against: dict[str, Difference] | None = None
    against_unanswered: int | None = None


def evaluate(
    predictions: Location, votes: Location, pairs: Location | None = None, against: Location | None = None
) -> Evaluation:
    """Score a judge's votes against the listeners'.

    With `pairs`, every voted pair of the splits that the predictions touch counts, and one without a
    prediction is wrong. Without it, the predicted pairs count.
    """
    ours = read_predictions(predictions)
    if pairs:
        study = read_study(pairs, votes)
        everyone = study.votes
        scored = study.only(*study.pairs.split[study.pairs.pair_id.isin(ours.pair_id)].unique()).voted()
    else:
        everyone = read_votes(votes)
        predicted = everyone[everyone.pair_id.isin(ours.pair_id)]
        scored = Study(predicted[["pair_id"]].drop_duplicates(), predicted)
    _require_overlap(ours, scored.votes, predictions, votes)
    other = None
    if against:
        other = read_predictions(against)
        _require_overlap(other, scored.votes, against, votes)
    evaluation = score_predictions(ours, scored, other)
    evaluation.voted_pairs_left_out = everyone.pair_id.nunique() - len(scored.pairs)
    return evaluation


def score_predictions(predictions: pd.DataFrame, study: Study, against: pd.DataFrame | None) -> Evaluation:
    """Score a judge on all of a study's votes."""
    figures = agreement(predictions, study.votes)
    if not figures.pairs:
        raise UserError("The listeners have a strict majority on none of these pairs: nothing can be scored.")
    clusters = group_keys(study.pairs).set_axis(study.pairs.pair_id)
    splits = sorted(set(study.pairs.get("split", ())))
    evaluation = Evaluation(**dict(figures), splits=splits, clusters=clusters.nunique())
    if against is not None:
        ours, other = answered(predictions, study.votes), answered(against, study.votes)
        evaluation.against = paired_differences(ours, other, clusters)
        evaluation.against_unanswered = int((other.answer == NO_ANSWER).sum())
    return evaluation


def _require_overlap(predictions: pd.DataFrame, votes: pd.DataFrame, path: Location, other: Location) -> None:
    for column in ("pair_id", "dimension"):
        if not predictions[column].isin(votes[column].unique()).any():
            raise UserError(
                f"No {column} in {path} (row {predictions.index[0]} has {predictions[column].iloc[0]!r}) has "
                f"votes in {other} to be scored against. Check that they are from the same test and split."
            )
