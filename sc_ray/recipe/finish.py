"""The end of a run: choose the judge on dev, score every judge on test, and write the report."""

import pandas as pd

from sc_ray.data.pairs import CANDIDATES
from sc_ray.data.study import Study
from sc_ray.evaluation import ranking, tallies
from sc_ray.evaluation.evaluate import EvaluateSettings, score_predictions
from sc_ray.evaluation.shortcuts import probe_clips
from sc_ray.judges.calibrated import CalibratedCard
from sc_ray.judges.judge import Judge
from sc_ray.judges.saved import read_judge, save_judge
from sc_ray.judges.scaled import ScaledCard
from sc_ray.judges.trained import TrainedJudge
from sc_ray.recipe import steps
from sc_ray.recipe.config import Config
from sc_ray.recipe.stages import Stages
from sc_ray.reports.disagreements import worst_disagreements
from sc_ray.reports.report import JudgeFigures, Report
from sc_ray.reports.run_page import render_page
from sc_ray.runtime import storage
from sc_ray.runtime.folders import Folder
from sc_ray.training.settings import TRAINING_STAGES

_VERDICTS_ONLY = "-verdicts-only"


def finish(
    folder: Folder,
    stages: Stages,
    judges: dict[str, str],
    test: Study | None,
    config: Config,
    report: Report,
) -> None:
    """`judges` gives the stage that made each judge, by its name."""
    saved = {name: read_judge(stages.folder(stage) / "judge") for name, stage in judges.items()}
    for name, (card, _) in saved.items():
        assert not isinstance(card, ScaledCard)
        report.judges[name] = JudgeFigures(dev=card.dev)
        if isinstance(card, CalibratedCard):
            report.calibration = card.calibration
            report.notes += card.calibration.notes
    # Chosen before any test verdict exists. A draw goes to the earlier, simpler judge.
    report.best = max(report.judges, key=lambda name: report.judges[name].dev.rank())
    files = {}
    if test:
        identities = list(map(stages.judge_identity, judges.values()))
        predictions = steps.evaluate(
            stages, config, _contestants(stages, judges, config), identities, test.pairs
        )
        files["predictions.csv"] = storage.read(stages.folder("evaluate") / f"{report.best}.csv")
        if len(test.votes) and len(tallies.majorities(tallies.vote_counts(test.votes))):
            _score(predictions, test.voted(), config.evaluate, report)
        else:
            report.notes.append("No test pair has a majority of votes, so the figures are those of dev.")
        for rater, votes in {"listeners": test.votes, "judge": predictions[report.best]}.items():
            try:
                if (ranked := ranking.rank_systems(votes, test.pairs)).dimensions:
                    report.rankings[rater] = ranked
            except ranking.TooManySystems as error:
                report.notes.append(str(error))
                break
    save_judge(folder / "judge", *saved[report.best])
    files |= {"report.json": report.model_dump_json(indent=2).encode(), "report.html": render_page(report)}
    folder.save(files, {})


def _contestants(stages: Stages, judges: dict[str, str], config: Config) -> dict[str, Judge]:
    """Each judge, and each trained one that writes prose once more without it."""
    contestants = {name: config.judge(stages.folder(stage) / "judge") for name, stage in judges.items()}
    return contestants | {
        name + _VERDICTS_ONLY: judge.verdicts_only()
        for name, judge in contestants.items()
        if isinstance(judge, TrainedJudge) and judge.card.has_prose
    }


def _score(
    predictions: dict[str, pd.DataFrame], test: Study, settings: EvaluateSettings, report: Report
) -> None:
    best = predictions[report.best]
    probe = probe_clips(test.pairs) if set(CANDIDATES) <= set(test.pairs) else None
    for name, figures in report.judges.items():
        against = None if name == report.best else best
        figures.test = score_predictions(predictions[name], test, against, settings.by, probe)
        if (bare := predictions.get(name + _VERDICTS_ONLY)) is not None:
            figures.verdicts_only_test = score_predictions(bare, test, predictions[name])
    for stage in TRAINING_STAGES:
        if len(seeds := [name for name in report.judges if name.startswith(stage)]) > 1:
            pooled = pd.concat(predictions[name].assign(run=run) for run, name in enumerate(seeds))
            report.seeds[stage] = score_predictions(pooled, test)
    report.disagreements = worst_disagreements(best, test)
