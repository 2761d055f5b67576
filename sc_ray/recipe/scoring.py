"""The functions behind `score` and `calibrate --scores`, which work on single recordings."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.calibration.scales import ScaleCalibration, fit_scales, require_scores
from sc_ray.data.calls import Item, items_of, sides_of
from sc_ray.data.items import read_recordings
from sc_ray.data.scores import people_in, read_scores, require_items
from sc_ray.data.splits import group_keys, split_items
from sc_ray.data.tables import is_among, write_table
from sc_ray.evaluation.audit.ratings import require_within, scale_of
from sc_ray.judges.hosted.judge import HostedJudge
from sc_ray.judges.hosted.settings import Usage
from sc_ray.judges.judge import Judge
from sc_ray.judges.saved import save_judge
from sc_ray.judges.scaled import ScaledCard
from sc_ray.judges.scoring import scores_table
from sc_ray.measures.items import item_measures, measure_items
from sc_ray.measures.survey import Surveyed, survey_items
from sc_ray.recipe.config import Config, load_config
from sc_ray.recipe.outputs import check_out
from sc_ray.rubric.scales import ScaledDimension, ScaledRubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.progress import note
from sc_ray.runtime.storage import Location


def score(
    items: Location,
    judge: Location,
    out: Location | None = None,
    split: str | None = None,
    *,
    agent_channel: str | None = None,
    runs: int = 1,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> pd.DataFrame:
    """The judge's scores for a table of items or a folder of audio, with each one's signal check.

    With several `runs`, a hosted judge is asked that many times, for the audit's test-retest agreement.
    """
    check_out(out, items, own_columns=["time_to_stop"], foreign_columns=["audio"])
    rater, asked = _prepare(items, judge, split, agent_channel, runs, load_config(config, overrides))
    ids, tables = [item.item_id for item in asked], []
    for run in range(runs):
        cards = dict(zip(ids, rater.score_items(asked, as_stage=True, run=run), strict=True))
        tables.append(scores_table(rater.name, list(rater.scales.scales), cards).assign(run=run + 1))
    table = pd.concat(tables, ignore_index=True).drop(columns=["run"] * (runs == 1))
    if out:
        write_table(table, out)
    return table


def estimate_scoring(
    items: Location,
    judge: str,
    split: str | None = None,
    *,
    agent_channel: str | None = None,
    runs: int = 1,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Usage:
    """The tokens and cost of `score` with these arguments, less what is stored. Nothing is sent."""
    rater, asked = _prepare(items, judge, split, agent_channel, runs, load_config(config, overrides))
    hosted = HostedJudge.require(rater)
    calls = survey_items(asked, as_stage=True)
    if errors := [str(call) for call in calls if not isinstance(call, Surveyed)]:
        note(f"{len(errors)} recordings cannot be scored, and are not counted. The first: {errors[0]}")
    usage = hosted.estimate_scoring([each for each in calls if isinstance(each, Surveyed)], runs)
    sides_of.cache_clear()
    return usage


def calibrate_scores(
    items: Location,
    scores: Location,
    out: Location,
    *,
    agent_channel: str | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> ScaleCalibration:
    """Fit a scoring judge to people's scores of the dev split, and save it in the folder `out`."""
    settings = load_config(config, overrides)
    Folder(out, "judge").check_ours()
    table, given = read_recordings(items, agent_channel), read_scores([scores])
    people = people_in(given, "", settings.audit.people)
    if people.empty:
        raise UserError(f"{scores} has no person's scores. To fit to a judge's, name it in audit.people.")
    require_items(people, table, items)
    dev = _of_split(table, "dev", items)
    people = people[is_among(people.item_id, dev.item_id)]
    rubric = _rubric(people, settings)
    require_scores(people, list(rubric.scales))
    names = item_measures(settings.measure.measures)
    measured = measure_items(dev[is_among(dev.item_id, people.item_id)], names).set_index(
        "item_id", drop=False
    )
    failed, usable = measured.error[measured.error != ""], measured[measured.error == ""].sort_index()
    notes = [
        f"{len(failed)} dev recordings could not be measured. The first: {error}" for error in failed[:1]
    ]
    groups = group_keys(usable.assign(pair_id=usable.source_id.mask(usable.source_id == "", usable.item_id)))
    try:
        fitted = fit_scales(
            usable[names].assign(group=groups), people, list(rubric.scales), settings.calibrate
        )
    except UserError as error:
        raise UserError(" ".join([*notes, str(error)])) from error
    fitted.notes[:0] = notes
    kept = tuple(item for item in rubric.dimensions if item.name in fitted.dimensions)
    card = ScaledCard(
        rubric=rubric.model_copy(update={"dimensions": kept}),
        calibration=fitted,
        settings=settings.model_dump(include={"measure", "calibrate"}),
    )
    save_judge(out, card, {})
    return fitted


def _prepare(
    items: Location, judge: Location, split: str | None, agent_channel: str | None, runs: int, config: Config
) -> tuple[Judge, list[Item]]:
    if not 1 <= runs <= 100:
        raise UserError(f"--runs is {runs}. Give 1 to 100.")
    config.scaled_rubric()
    table = read_recordings(items, agent_channel)
    return config.judge(judge), items_of(_of_split(table, split.lower(), items) if split else table)


def _of_split(table: pd.DataFrame, split: str, path: Location) -> pd.DataFrame:
    splits, notes = split_items(table)
    for message in notes:
        note(message)
    if not (splits == split).any():
        raise UserError(f"{path} has no {split} items, only {', '.join(splits.unique())}.")
    return table[splits == split]


def _rubric(scores: pd.DataFrame, config: Config) -> ScaledRubric:
    """The config's, or the dimensions of the scores, on the scale that the audit would take them to be."""
    if rubric := config.scaled_rubric():
        for name, scale in rubric.scales.items():
            require_within(scores[scores.dimension == name], scale, f"the scale in {config.rubric}")
        return rubric
    if scores.empty:
        raise UserError("No dev recording has scores. Set the split of some scored items to dev.")
    dimensions = tuple(
        ScaledDimension(name=name, title=name, question=f"How good is its {name}?", scale=scale)
        for name in scores.dimension.unique()
        if (scale := scale_of(name, scores, config.audit))
    )
    return ScaledRubric(scale=dimensions[0].scale, dimensions=dimensions)
