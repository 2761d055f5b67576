"""`report.html`: one file that opens offline."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from sc_ray.data.audio import Clip, encode_audio
from sc_ray.evaluation.confidence import Confidence
from sc_ray.reports import evaluation, stages, words
from sc_ray.reports.grid import percent
from sc_ray.reports.report import Report
from sc_ray.reports.templating import render
from sc_ray.rubric.rubric import CHOICES
from sc_ray.runtime.errors import RowError

AUDIO_BYTES = 20_000_000


@dataclass(frozen=True)
class Curve:
    """A line chart. Points are fractions of the axes, whose ends and middles are named by the ticks."""

    title: str
    points: list[tuple[float, float]]
    x_label: str
    x_ticks: tuple[str, ...] = ("0", "50%", "100%")
    y_ticks: tuple[str, ...] = ("0", "50%", "100%")
    shares: list[float] | None = None
    """For a reliability plot: each point's share of the verdicts, which sets its size."""


def render_page(report: Report) -> bytes:
    test = report.judges[report.best].test
    return render(
        "report.html",
        evaluation=evaluation,
        stages=stages,
        words=words,
        percent=percent,
        CHOICES=CHOICES,
        report=report,
        test=test,
        training_curves=_training_curves(report),
        confidence_curves=_confidence_curves(test.confidence) if test else [],
        audio=_audio(report),
    )


def _training_curves(report: Report) -> list[Curve]:
    curves = []
    for stage, group in groupby(report.training, lambda row: row["stage"]):
        rows = list(group)
        # RL's loss is near 0 however it goes.
        progress = {"reward": "mean reward"} if stage == "rl" else {"loss": "training loss"}
        for key, title in (progress | {"dev_overall_accuracy": "dev Overall accuracy"}).items():
            if values := {row["step"]: row[key] for row in rows if row.get(key) is not None}:
                top, label = (
                    (max(map(abs, values.values())) or 1, "{:.2g}") if key in progress else (1, "{:.0%}")
                )
                low = -top if key == "reward" and min(values.values()) < 0 else 0
                points = [(step / len(rows), (value - low) / (top - low)) for step, value in values.items()]
                heights = tuple(
                    label.format(value) if value else "0" for value in (low, (low + top) / 2, top)
                )
                curves.append(
                    Curve(f"{stage.upper()}: {title}", points, "step", ("0", "", str(len(rows))), heights)
                )
    return curves


def _confidence_curves(confidences: dict[str, Confidence]) -> list[Curve]:
    curves = []
    for name, item in confidences.items():
        bins = [(part.confidence, part.accuracy) for part in item.reliability]
        cuts = [(cut.coverage, cut.accuracy) for cut in item.coverage]
        total = sum(part.verdicts for part in item.reliability)
        shares = [part.verdicts / total for part in item.reliability]
        curves.append(
            Curve(f"{name.capitalize()}: accuracy by confidence", bins, "confidence", shares=shares)
        )
        curves.append(
            Curve(f"{name.capitalize()}: accuracy by coverage", cuts, "verdicts kept, surest first")
        )
    return curves


def _audio(report: Report) -> dict[str, str]:
    """The disagreements' clips as data URLs, by path, for as many whole pairs as the page has room for."""
    urls: dict[str, str] = {}
    for item in report.disagreements:
        with suppress(RowError):  # A judge may have answered without a clip that cannot be read.
            more = {path: base64.b64encode(_flac(path)).decode() for path in item.clips.values()}
            if sum(map(len, (urls | more).values())) <= AUDIO_BYTES:
                urls |= more
    return {path: f"data:audio/flac;base64,{data}" for path, data in urls.items()}


def _flac(path: str) -> bytes:
    return encode_audio(*Clip(path, path).mono(), "flac", "flac")
