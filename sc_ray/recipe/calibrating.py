"""The functions behind `measure` and `calibrate`."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.calibration.fit import Calibration, fit_calibration, require_votes
from sc_ray.data import items
from sc_ray.data.items import holds_items, read_recordings
from sc_ray.data.pairs import AUDIO_COLUMNS, read_pairs, relative_to
from sc_ray.data.study import read_study
from sc_ray.data.tables import write_table
from sc_ray.judges.calibrated import CalibratedCard
from sc_ray.judges.saved import save_judge
from sc_ray.measures.items import item_measures, measure_items
from sc_ray.measures.stage import measure_table
from sc_ray.recipe.config import Config, load_config
from sc_ray.recipe.outputs import check_out
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location


def measure(
    pairs: Location,
    out: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
    *,
    agent_channel: str | None = None,
) -> pd.DataFrame:
    """The pairs table with `NAME_a` and `NAME_b` for each measure, and each row's `error`.

    Items, as a table or a folder, get `NAME` for each measure, the call measures and the signal's `flags`.
    """
    settings = load_config(config, overrides)
    names = settings.measure.measures
    if agent_channel or holds_items(pairs):
        check_out(out, pairs, own_columns=["time_to_stop"], foreign_columns=["score"])
        measured = measure_items(read_recordings(pairs, agent_channel), item_measures(names))
    else:
        check_out(out, pairs, own_columns=["seconds_reference"])
        measured = measure_table(read_pairs(pairs, settings.tables.pairs), names)
    if out:
        columns = [*AUDIO_COLUMNS, *items.AUDIO_COLUMNS * ("pair_id" not in measured)]
        write_table(relative_to(measured, storage.parent(out), columns), out)
    return measured


def calibrate(
    pairs: Location,
    votes: Location,
    out: Location,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Calibration:
    """Fit a judge to the votes of the dev split, and save it in the folder `out`."""
    settings = load_config(config, overrides)
    Folder(out, "judge").check_ours()
    dev = read_study(pairs, votes, settings.tables).dev()
    rubric = settings.rubric_for(dev.votes)
    require_votes(dev.votes, rubric)
    measured = measure_table(dev.pairs, settings.measure.measures)
    return save_calibrated(out, measured, dev.votes, rubric, settings)


def save_calibrated(
    out: Location, measured: pd.DataFrame, votes: pd.DataFrame, rubric: Rubric, config: Config
) -> Calibration:
    calibration = fit_calibration(measured, config.measure.measures, votes, rubric, config.calibrate)
    settings = config.model_dump(include={"measure", "calibrate"})
    save_judge(out, CalibratedCard(rubric=rubric, calibration=calibration, settings=settings), {})
    return calibration
