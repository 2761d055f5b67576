"""`sc-ray run`: the stages of a config in order, then the best judge and the report."""

from collections.abc import Sequence
from dataclasses import replace

from sc_ray.calibration.fit import require_votes
from sc_ray.data.predictions import Files, listed
from sc_ray.data.study import Study, read_study
from sc_ray.evaluation.evaluate import slicings
from sc_ray.judges.hosted.settings import Usage
from sc_ray.judges.labels import Example, read_labels, without_held_out
from sc_ray.recipe import sources, steps, training
from sc_ray.recipe.config import Config, load_config
from sc_ray.recipe.finish import finish
from sc_ray.recipe.stages import Stages
from sc_ray.reports.report import Report
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.lease import leased
from sc_ray.runtime.progress import note
from sc_ray.runtime.storage import Location


def run(
    config: Location,
    pairs: Location,
    votes: Location,
    out: Location,
    labels: Files | None = None,
    only: str | None = None,
    overrides: Sequence[str] = (),
) -> Report | None:
    """Run the config's stages in the folder `out`, skipping those that are up to date.

    `labels`, a file or several, stands in for the label stage. With `only`, just that stage runs, and there
    is no report unless it is the last.
    """
    settings = load_config(config, overrides)
    folder = Folder(out, "run")
    is_new = folder.check_ours() is None
    Folder(folder / "judge", "judge").check_ours()
    study = read_study(pairs, votes, settings.tables)
    slicings(study.only("test").pairs, settings.evaluate.by)  # A wrong column stops the run before any work.
    dev = study.dev()
    rubric = settings.rubric_for(dev.votes)
    study = study.on(rubric.names)
    report = Report(pairs=study.pairs.split.value_counts().to_dict(), notes=study.notes)
    plan = planned_stages(settings, labels, only, report)
    if "calibrate" in plan:
        require_votes(dev.votes, rubric)
    for name in filter(None, [*settings.labelers, settings.label.judge]):
        settings.judge(name, rubric).warm_up()  # A fault in one stops the run before any is paid.
    if set(plan) & set(settings.trainings):
        sources.check(settings, folder, rubric)
    given = _examples(labels, rubric, study) if labels else None
    if is_new:
        folder.claim()

    with leased(folder.path) as check_lease:
        stages = Stages(folder, only, check_lease)
        dev = study.dev()
        wanted = plan[: plan.index(only) + 1] if only else plan
        judges, bill = {}, Usage()
        if "measure" in wanted:
            measured = steps.measure(stages, settings, dev)
        if "calibrate" in wanted:
            hints = steps.calibrate(stages, settings, rubric, measured, dev)
            judges["calibrated"] = "calibrate"
        if "labelers" in wanted:
            report.labelers = steps.labelers(stages, settings, rubric, hints, dev, bill)
        if "label" in wanted:
            report.labels = steps.label(stages, settings, rubric, study.only("train").pairs, bill)
        if trainings := [stage for stage in settings.trainings if stage in wanted]:
            examples = given or _own_examples(stages, report, rubric)
        for stage in trainings:
            metrics = training.train(stage, stages, settings, rubric, examples, dev)
            report.training += [{"stage": stage} | row for row in metrics[stage]]
            judges |= {name: name for name in metrics}
        if wanted != plan:
            return None
        stages.check_lease()
        finish(folder, stages, judges, study.only("test") if "evaluate" in plan else None, settings, report)
        return report


def planned_stages(config: Config, labels: Files | None, only: str | None, report: Report) -> list[str]:
    """The config's stages, less those that these inputs leave nothing to do."""
    if labels and not config.trainings:
        raise UserError("--labels is for training, and the config's stages have none.")
    if config.trainings and "label" not in config.stages and not labels:
        raise UserError(
            f"{config.trainings[0]} needs labels. Add label to the config's stages, or give --labels."
        )
    idle = {"label"} if labels else set()
    for split, needed_by in (
        ("train", [] if labels else ["label", *config.trainings]),
        ("test", ["evaluate"]),
    ):
        if split not in report.pairs and (left_out := [name for name in config.stages if name in needed_by]):
            idle.update(left_out)
            report.notes.append(
                f"There are no {split} pairs, so the run goes without {' and '.join(left_out)}."
            )
            note(report.notes[-1])
    plan: list[str] = [name for name in config.stages if name not in idle]
    if config.labelers:
        plan.insert(plan.index("calibrate") + 1, "labelers")
    if only and only not in plan:
        raise UserError(f"--only {only}: the stages of this run are {', '.join(plan)}.")
    return plan


def _examples(labels: Files, rubric: Rubric, study: Study) -> list[Example]:
    first, *others = (read_labels(path, rubric) for path in listed(labels))
    examples = first + [  # Files may use the same ids.
        replace(item, pair=replace(item.pair, pair_id=f"{item.pair.pair_id} (file {number})"))
        for number, more in enumerate(others, 2)
        for item in more
    ]
    kept = without_held_out(examples, study)
    if not kept:
        raise UserError("Every label in --labels is of a dev or test pair. Label the train split.")
    if len(kept) < len(examples):
        note(
            f"{len(examples) - len(kept)} labels are left out: they are of dev or test pairs, or test clips."
        )
    return kept


def _own_examples(stages: Stages, report: Report, rubric: Rubric) -> list[Example]:
    folder = stages.folder("label")
    if not (report.labels and report.labels.kept):
        raise UserError(
            f"No label was kept; {folder / 'labels.rejected.jsonl'} says why. Lower label.min_confidence, "
            "or leave label and training out of the stages."
        )
    return read_labels(folder / steps.LABELS, rubric)
