"""The stages of a run: what each depends on, what it does, and what it hands on."""

import io
import json

import pandas as pd

from sc_ray.data.pairs import AUDIO_COLUMNS, TEXT_COLUMNS, Hints, pairs_of, relative_to
from sc_ray.data.predictions import read_predictions
from sc_ray.data.splits import group_keys
from sc_ray.data.study import Study
from sc_ray.data.tables import encode_records, encode_table
from sc_ray.evaluation.evaluate import score_predictions
from sc_ray.judges.hints import with_hints
from sc_ray.judges.hosted.endpoint import Endpoint
from sc_ray.judges.hosted.settings import Usage
from sc_ray.judges.judge import Judge, judge_table
from sc_ray.judges.labels import LabelSummary, label_table
from sc_ray.measures.catalogue import MEASURES
from sc_ray.measures.stage import measure_table, value_columns
from sc_ray.recipe.calibrating import save_calibrated
from sc_ray.recipe.config import Config
from sc_ray.recipe.judging import briefed
from sc_ray.recipe.stages import Stages, content_of, votes_of
from sc_ray.reports.report import Labeler
from sc_ray.rubric.prompt import hints_text, system_prompt
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.folders import Folder

LABELS = "labels.jsonl"
_HINTS = "dev-hints.json"


def measure(stages: Stages, config: Config, dev: Study) -> pd.DataFrame:
    """Every measure, on the dev pairs. Later stages take only the measures that calibration keeps."""
    names = config.measure.measures

    def make(folder: Folder) -> dict[str, bytes]:
        measured = relative_to(measure_table(dev.pairs, names), folder.path)
        return {"dev.parquet": encode_table(measured, ".parquet")}

    analyses = [MEASURES[name].analysis.name for name in names]
    files = stages.ensure("measure", [names, analyses, content_of(pairs_of(dev.pairs))], make)
    measured = pd.read_parquet(io.BytesIO(files["dev.parquet"])).set_index("pair_id")
    columns = [*value_columns(names), "error"]
    values = measured[measured.columns.intersection(columns)]
    return dev.pairs.drop(columns=values.columns, errors="ignore").join(values, on="pair_id")


def calibrate(
    stages: Stages, config: Config, rubric: Rubric, measured: pd.DataFrame, dev: Study
) -> dict[str, Hints]:
    """Returns the dev pairs' out-of-fold hints."""

    def make(folder: Folder) -> dict[str, bytes]:
        calibration = save_calibrated(folder / "judge", measured, dev.votes, rubric, config)
        return {_HINTS: json.dumps(calibration.out_of_fold).encode()}

    ordered = measured.sort_values("pair_id")
    numbers = ordered.set_index("pair_id").select_dtypes(float).to_json(double_precision=15)
    groups = pd.factorize(group_keys(ordered))[0].tolist()
    settings = [config.calibrate.model_dump(), rubric.model_dump()]
    cells = ordered.filter([*TEXT_COLUMNS, "target_text", "system_a", "system_b"]).to_numpy().tolist()
    inputs = [settings, numbers, cells, (ordered.error == "").tolist(), groups, votes_of(dev), _HINTS]
    return json.loads(stages.ensure("calibrate", inputs, make)[_HINTS])


def labelers(
    stages: Stages, config: Config, rubric: Rubric, hints: dict[str, Hints], dev: Study, bill: Usage
) -> dict[str, Labeler]:
    """Each hosted labeler on the dev pairs, directly and with hints: the paper's Table 2."""
    pairs = pairs_of(dev.pairs)

    def make(folder: Folder) -> dict[str, bytes]:
        files = {}
        for number, name in enumerate(config.labelers, 1):
            judge = config.judge(name, rubric, bill)
            for kind, asked in {"direct": pairs, "hinted": with_hints(pairs, hints)}.items():
                files[f"{number}-{kind}.csv"] = encode_table(judge_table(judge, asked), ".csv")
        return files

    asked = [_asked(name, config, rubric) for name in config.labelers]
    stages.ensure("labelers", [asked, hints, content_of(pairs)], make)
    results = {}
    for number, name in enumerate(config.labelers, 1):
        direct, hinted = (
            read_predictions(stages.folder("labelers") / f"{number}-{kind}.csv")
            for kind in ("direct", "hinted")
        )
        results[Endpoint.parse(name).name] = Labeler(
            direct=score_predictions(direct, dev), hinted=score_predictions(hinted, dev, direct)
        )
    return results


def label(stages: Stages, config: Config, rubric: Rubric, train: pd.DataFrame, bill: Usage) -> LabelSummary:
    settings, pairs = config.label, pairs_of(train)

    def make(folder: Folder) -> dict[str, bytes]:
        calibrated = stages.folder("calibrate") / "judge"
        hints = calibrated if settings.judge and settings.hints else None
        labeler, asked = briefed(
            settings.judge or calibrated, pairs, hints, settings.sampling, config, rubric, bill
        )
        labels = label_table(labeler, train, asked, settings, folder.path)
        return {
            LABELS: encode_records(labels.kept),
            "labels.rejected.jsonl": encode_records(labels.rejected),
            "summary.json": labels.summary.model_dump_json(indent=2).encode(),
        }

    asked = settings.model_dump() | {"judge": settings.judge and _asked(settings.judge, config, rubric)}
    files = stages.ensure("label", [asked, stages.judge_identity("calibrate"), content_of(pairs)], make)
    _follow_clips(stages.folder("label"), files, train)
    return LabelSummary.model_validate_json(files["summary.json"])


def _follow_clips(folder: Folder, files: dict[str, bytes], train: pd.DataFrame) -> None:
    """Labels name their clips, which may be elsewhere since the run or its data was copied."""
    rows = relative_to(train, folder.path).set_index("pair_id").filter(AUDIO_COLUMNS).to_dict("index")
    records = map(json.loads, files[LABELS].splitlines())
    moved = encode_records(
        each | {"audios": {name: rows[each["pair_id"]][name] for name in each["audios"]}} for each in records
    )
    if moved != files[LABELS] and (manifest := folder.manifest()):
        folder.reopen(files)
        folder.update(files | {LABELS: moved}, manifest.details)


def evaluate(
    stages: Stages, config: Config, judges: dict[str, Judge], identities: list[str | None], test: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Each judge's votes on the test pairs, by its name."""
    pairs, both_orders = pairs_of(test), config.evaluate.both_orders

    def make(folder: Folder) -> dict[str, bytes]:
        tables = {name: judge_table(judge, pairs, both_orders) for name, judge in judges.items()}
        return {f"{name}.csv": encode_table(table, ".csv") for name, table in tables.items()}

    stages.ensure("evaluate", [list(judges), identities, content_of(pairs), both_orders], make)
    return {name: read_predictions(stages.folder("evaluate") / f"{name}.csv") for name in judges}


def _asked(name: str, config: Config, rubric: Rubric) -> list[object]:
    """What decides a hosted judge's replies, and which of its failures stand."""
    limits = config.hosted.model_dump(
        include={"temperature", "max_output_tokens", "attempts", "timeout_seconds"}
    )
    return [Endpoint.parse(name).identity, system_prompt(rubric), hints_text(rubric, {}), limits]
