"""The functions behind the commands that run one stage."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.calibration.fit import Calibration, fit_calibration, require_votes
from sc_ray.data.layout import Tables
from sc_ray.data.pairs import pairs_of, read_pairs, relative_to
from sc_ray.data.study import read_study
from sc_ray.data.tables import encode_records, read_table, table_format, write_table
from sc_ray.judges.calibrated import CalibratedCard
from sc_ray.judges.judge import Sampling, judge_table
from sc_ray.judges.labels import Labels, label_table
from sc_ray.judges.saved import load_judge, save_judge
from sc_ray.measures.stage import measure_table
from sc_ray.recipe.config import Config, load_config
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.storage import Location


def measure(
    pairs: Location,
    out: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> pd.DataFrame:
    """The pairs table with `NAME_a` and `NAME_b` for each measure, and each row's `error`."""
    settings = load_config(config, overrides)
    _check_out(out, pairs, own_columns=["seconds_reference"])
    measured = measure_table(read_pairs(pairs, settings.tables.pairs), settings.measure.measures)
    if out:
        write_table(relative_to(measured, storage.parent(out)), out)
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


def label(
    pairs: Location,
    judge: Location,
    out: Location,
    votes: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Labels:
    """Label the train split. Rejected rows go to `NAME.rejected.jsonl`, beside `out`.

    Give `votes` when the table has no split column, so that dev and test pairs stay out.
    """
    settings = load_config(config, overrides)
    if storage.suffix(out) != ".jsonl":
        raise UserError(f"{out}: labels are JSON Lines, so the name must end in .jsonl.")
    rejected = storage.absolute(out)[: -len(".jsonl")] + ".rejected.jsonl"
    _check_out(out, pairs, own_columns=["dimension_names"])
    _check_out(rejected, pairs, own_columns=["reason"])
    labeler = load_judge(judge)
    train = _split(pairs, votes, "train", settings.tables)
    labels = label_table(labeler, train, settings.label, storage.parent(out))
    storage.write(rejected, encode_records(labels.rejected))
    storage.write(out, encode_records(labels.kept))
    return labels


def judge(
    pairs: Location,
    judge: Location,
    out: Location | None = None,
    split: str | None = None,
    votes: Location | None = None,
    *,
    both_orders: bool = False,
    samples: int | None = None,
    temperature: float | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> pd.DataFrame:
    """The judge's votes on all pairs, or on one split. `votes` places the pairs that have no split.

    With `samples`, that many replies are sampled at `temperature`, and they vote.
    """
    tables = load_config(config, overrides).tables
    _check_out(out, pairs, own_columns=["undecided"])
    rater = load_judge(judge)
    if samples is not None or temperature is not None:
        rater = rater.sampled(Sampling.of(samples, temperature))
    chosen = _split(pairs, votes, split, tables) if split else read_pairs(pairs, tables.pairs)
    table = judge_table(rater, pairs_of(chosen), both_orders)
    if out:
        write_table(table, out)
    return table


def _split(pairs: Location, votes: Location | None, name: str, tables: Tables) -> pd.DataFrame:
    study = read_study(pairs, votes, tables)
    chosen = study.only(name.lower()).pairs
    if chosen.empty:
        has = ", ".join(study.pairs.split.unique())
        hint = "" if votes else " If the table has no split column, give --votes to divide it."
        raise UserError(f"{pairs} has no {name} pairs, only {has}.{hint}")
    return chosen


def _check_out(out: Location | None, pairs: Location, own_columns: Sequence[str]) -> None:
    """Before any work: a command replaces its own earlier result, and no other file."""
    if out is None:
        return
    table_format(out)
    if not storage.exists(out) or not storage.read(out):
        return
    manifest = Folder(storage.parent(out), "run").manifest()
    if manifest and storage.absolute(out).rpartition("/")[2] in manifest.files:
        raise UserError(f"{out} belongs to a run. Choose another --out.")
    refusal = UserError(f"{out} exists and is not an earlier result of this command. Choose another --out.")
    try:
        ours = read_table(out).columns.isin(own_columns).any()
    except UserError as error:
        raise refusal from error
    if not ours or storage.absolute(out) == storage.absolute(pairs):
        raise refusal
