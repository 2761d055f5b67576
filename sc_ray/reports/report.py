"""What a run found: the content of `report.json`."""

from typing import Any

from pydantic import BaseModel

from sc_ray.calibration.fit import Calibration
from sc_ray.evaluation.agreement import Agreement
from sc_ray.evaluation.evaluate import Evaluation
from sc_ray.evaluation.ranking import Ranking
from sc_ray.judges.labels import LabelSummary
from sc_ray.reports.disagreements import Disagreement


class JudgeFigures(BaseModel):
    dev: Agreement
    test: Evaluation | None = None
    """Its `against` is this judge minus the best one."""
    verdicts_only_test: Evaluation | None = None
    """Of a trained judge. Its `against` is this minus the full replies."""


class Labeler(BaseModel):
    """A hosted judge on the dev pairs. The `against` of `hinted` is hinted minus direct."""

    direct: Evaluation
    hinted: Evaluation


class Report(BaseModel):
    best: str = ""
    """The judge in `judge/`, chosen on dev."""
    judges: dict[str, JudgeFigures] = {}
    seeds: dict[str, Evaluation] = {}
    """For each stage with several seeds, its judges on test, pooled."""
    pairs: dict[str, int]
    """By split."""
    rankings: dict[str, Ranking] = {}
    """Of the systems on the test pairs, by the `listeners` and by the best `judge`."""
    disagreements: list[Disagreement] = []
    calibration: Calibration | None = None
    labelers: dict[str, Labeler] = {}
    labels: LabelSummary | None = None
    training: list[dict[str, Any]] = []
    """The steps of each stage's first seed."""
    notes: list[str]
