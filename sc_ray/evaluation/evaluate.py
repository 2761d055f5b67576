"""Everything that can be said of a judge from its votes and the listeners'."""

from collections.abc import Sequence

import pandas as pd
from pydantic import BaseModel

from sc_ray.data.pairs import languages_of
from sc_ray.data.splits import GROUPINGS, group_keys
from sc_ray.data.study import Study
from sc_ray.data.tables import column_name, has_pair_in
from sc_ray.evaluation import agreement, panel, ranking, stability, tallies
from sc_ray.evaluation.agreement import Agreement, Figures, agreement_of, answered, figures, judge, listener
from sc_ray.evaluation.bootstrap import Clusters
from sc_ray.evaluation.confidence import Confidence, confidences, without_probability
from sc_ray.evaluation.intervals import Difference, Intervals, differences, intervals, resample
from sc_ray.evaluation.rationales import RationaleFaults, rationale_faults
from sc_ray.evaluation.shortcuts import Probe, Shortcut, shortcuts
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings

MAX_SLICES = 100
LANGUAGE = "language"
_SLICE_RESAMPLES = 2000


class EvaluateSettings(Settings):
    both_orders: bool = False
    """A run also judges each test pair with B first."""
    by: tuple[str, ...] = ()
    """Columns of the pairs table to slice the figures by."""


class Slice(Agreement):
    clusters: int
    intervals: Intervals


class Listeners(BaseModel):
    leave_one_out: Figures | None
    dimensions: dict[str, panel.Reliability]
    dimensions_explain_overall: panel.Explained | None


class Evaluation(Slice):
    """Over both orders and all seeds, where there are several. docs/evaluation.md explains each part."""

    splits: list[str]
    clustered_by: str
    human_intervals: Intervals
    against_human: dict[str, Difference]
    listeners: Listeners
    baselines: dict[str, Figures]
    confusion: dict[str, list[list[int]]]
    confidence: dict[str, Confidence]
    shortcuts: dict[str, Shortcut]
    rationales: RationaleFaults | None = None
    orders: stability.Orders | None
    seeds: dict[str, stability.Spread] | None
    slices: dict[str, dict[str, Slice]]
    rank_correlation: dict[str, ranking.Correlation]
    against: dict[str, Difference] | None = None
    against_unanswered: int | None = None
    error_overlap: stability.Overlap | None = None
    voted_pairs_left_out: int = 0
    notes: list[str]


def score_predictions(
    predictions: pd.DataFrame,
    study: Study,
    against: pd.DataFrame | None = None,
    by: Sequence[str] = (),
    probe: Probe | None = None,
) -> Evaluation:
    """Score a judge on all of a study's votes."""
    counts = tallies.vote_counts(study.votes)
    majorities = tallies.majorities(counts)
    if majorities.empty:
        raise UserError("The listeners have a strict majority on none of these pairs: nothing can be scored.")
    keys = group_keys(study.pairs).set_axis(study.pairs.pair_id)
    clusters = Clusters(keys[majorities.pair_id.unique()])
    table = answered(predictions, majorities)
    others = [] if against is None else [answered(against, majorities)]
    ours, human, *theirs = resample(
        clusters, (table, judge), (table, listener), *((t, judge) for t in others)
    )
    result = Evaluation(
        **dict(agreement_of(table)),
        clusters=clusters.distinct,
        intervals=intervals(clusters, ours, table),
        splits=sorted(study.pairs.split.unique()) if "split" in study.pairs else [],
        clustered_by=str(keys.name),
        human_intervals=intervals(clusters, human),
        against_human=differences(clusters, ours, human),
        listeners=Listeners(
            leave_one_out=panel.leave_one_out(counts),
            dimensions=panel.reliability(counts),
            dimensions_explain_overall=panel.explain_overall(counts, majorities, keys),
        ),
        baselines={
            "always_tie": figures(table, agreement.always_tie),
            "random": figures(table, agreement.guesser),
        },
        confusion={name: cells[0].tolist() for name, cells in agreement.confusions(table, judge).items()},
        confidence=confidences(table),
        shortcuts=shortcuts(table, clusters, probe.sides if probe else None),
        rationales=rationale_faults(predictions, study.pairs, probe.seconds if probe else None),
        orders=stability.orders(table, clusters),
        seeds=stability.seeds(table),
        slices={name: _slices(table, cells, keys) for name, cells in slicings(study.pairs, by).items()},
        rank_correlation=ranking.rank_correlations(
            *(ranking.comparisons(votes, study.pairs) for votes in (predictions, study.votes))
        ),
        notes=_caveats(predictions, study, keys),
    )
    if others:
        result.against = differences(clusters, ours, theirs[0])
        result.against_unanswered = int((others[0].answer == tallies.NO_ANSWER).sum())
        result.error_overlap = stability.error_overlap(table, others[0])
    if result.confidence and (missing := without_probability(table)):
        result.notes.append(
            f"Verdicts left out of the confidence figures for lack of a probability: {missing}."
        )
    return result


def _caveats(predictions: pd.DataFrame, study: Study, keys: pd.Series) -> list[str]:
    """What would otherwise pass for a weak judge, or for a narrow interval."""
    notes = [
        f"The judge has no verdict on {name!r}, so it scores 0 there. If the name is a slip, correct it in "
        f"the votes: it is first on row {rows.index[0]}, and on {len(rows)} in all."
        for name, rows in study.votes[~study.votes.dimension.isin(predictions.dimension.unique())].groupby(
            "dimension"
        )
    ]
    if len(skipped := study.pairs.pair_id[~has_pair_in(study.pairs, predictions)]):
        notes.append(
            f"{len(skipped)} voted pairs, such as {skipped.iloc[0]!r}, are in a predicted split but "
            "have no prediction. They count as wrong. Leave out --pairs to score the predicted pairs alone."
        )
    if (
        keys.name == "pair_id"
        and len(keys) > 1
        and (study.pairs.filter(list(GROUPINGS)) != "").any(axis=None)
    ):
        notes.append("All pairs share one speaker, group or line, so the intervals hold for that one alone.")
    return notes


def slicings(pairs: pd.DataFrame, by: Sequence[str]) -> dict[str, pd.Series]:
    """Each pair_id's value of these columns, and its pair of languages if there are several."""
    languages = pairs[LANGUAGE] if LANGUAGE in pairs else languages_of(pairs)
    table = pairs.assign(**{LANGUAGE: languages}).set_axis(pairs.pair_id)
    names = [*[LANGUAGE] * (1 < languages.nunique() <= MAX_SLICES), *map(column_name, by)]
    for name in names:
        if name not in table:
            raise UserError(f"Cannot slice by {name!r}. The pairs' columns are: {', '.join(table.columns)}.")
        if (count := table[name].nunique()) > MAX_SLICES:
            raise UserError(f"{name} has {count} values, and the limit for slices is {MAX_SLICES}.")
    return {name: table[name].astype(str).fillna("") for name in names}


def _slices(table: pd.DataFrame, cells: pd.Series, keys: pd.Series) -> dict[str, Slice]:
    slices = {}
    for value, rows in table.groupby(cells.reindex(table.pair_id).to_numpy()):
        clusters = Clusters(keys[rows.pair_id.unique()], _SLICE_RESAMPLES)
        [ours] = resample(clusters, (rows, judge))
        slices[str(value)] = Slice(
            **dict(agreement_of(rows)), clusters=clusters.distinct, intervals=intervals(clusters, ours, rows)
        )
    return slices
