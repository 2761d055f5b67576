"""The one config, which `run` and the single-stage commands share."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Literal, get_args

import pandas as pd
from pydantic import field_validator, model_validator

from sc_ray.calibration.select import CalibrateSettings
from sc_ray.collection.settings import AnnotateSettings, ImportSettings, PairsSettings, SynthesizeSettings
from sc_ray.data.defects import DegradeSettings
from sc_ray.data.layout import Tables
from sc_ray.evaluation.audit.settings import AuditSettings
from sc_ray.evaluation.evaluate import EvaluateSettings
from sc_ray.evaluation.versions import MonitorSettings
from sc_ray.judges.hosted.endpoint import is_hosted
from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.judges.judge import Judge
from sc_ray.judges.labels import LabelSettings
from sc_ray.judges.saved import load_judge
from sc_ray.measures.catalogue import MeasureSettings
from sc_ray.model.base import PRESETS
from sc_ray.model.settings import GenerationSettings, ModelSettings
from sc_ray.rubric.rubric import Rubric, paper_rubric, rubric_of
from sc_ray.rubric.scales import ScaledRubric, load_rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings, load_settings
from sc_ray.runtime.storage import Location
from sc_ray.serving.settings import ServeSettings
from sc_ray.training.settings import (
    BASE,
    TRAINING_STAGES,
    AnyTrainSettings,
    OpdSettings,
    PlacementSettings,
    RlSettings,
    SftSettings,
    TrainingStage,
)

StageName = Literal["measure", "calibrate", "label", "sft", "opd", "rl", "evaluate"]
STAGES: tuple[StageName, ...] = get_args(StageName)
_NEEDS = {"calibrate": "measure", "label": "calibrate"}


class Config(Settings):
    stages: tuple[StageName, ...] = ("measure", "calibrate", "label", "sft", "evaluate")
    rubric: str | None = None
    """A rubric file. By default the dimensions are those of the dev votes."""
    tables: Tables = Tables()
    measure: MeasureSettings = MeasureSettings()
    calibrate: CalibrateSettings = CalibrateSettings()
    label: LabelSettings = LabelSettings()
    labelers: tuple[str, ...] = ()
    """Hosted judges to compare on the dev pairs, with and without hints."""
    hosted: HostedSettings = HostedSettings()
    model: ModelSettings = ModelSettings()
    generation: GenerationSettings = GenerationSettings()
    sft: SftSettings = SftSettings()
    opd: OpdSettings = OpdSettings()
    rl: RlSettings = RlSettings()
    placement: PlacementSettings = PlacementSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    audit: AuditSettings = AuditSettings()
    monitor: MonitorSettings = MonitorSettings()
    degrade: DegradeSettings = DegradeSettings()
    pairs: PairsSettings = PairsSettings()
    synthesize: SynthesizeSettings = SynthesizeSettings()
    imports: ImportSettings = ImportSettings()
    annotate: AnnotateSettings = AnnotateSettings()
    serve: ServeSettings = ServeSettings()

    @field_validator("stages")
    @classmethod
    def _in_order(cls, stages: tuple[StageName, ...]) -> tuple[StageName, ...]:
        places = [STAGES.index("sft" if name in TRAINING_STAGES else name) for name in stages]
        if places != sorted(places) or len(set(stages)) < len(stages):
            raise ValueError(
                f"List each stage once, in the order {', '.join(STAGES)}. The trainings may change places"
            )
        for name, needed in _NEEDS.items():
            if name in stages and needed not in stages:
                raise ValueError(f"{name} needs {needed} before it")
        if not {"calibrate", *TRAINING_STAGES} & set(stages):
            raise ValueError("A run needs calibrate or a training stage, which make a judge")
        return stages

    @model_validator(mode="after")
    def _hosted_judges(self) -> "Config":
        for name in [*self.labelers, *filter(None, [self.label.judge])]:
            if not is_hosted(name):
                raise ValueError("labelers and label.judge take gemini:MODEL or openai:MODEL[@URL]")
        if len({name.partition("@")[0] for name in self.labelers}) < len(self.labelers):
            raise ValueError("labelers names one model twice")
        if self.labelers and "calibrate" not in self.stages:
            raise ValueError("labelers needs the calibrate stage, which gives the hints")
        return self

    @model_validator(mode="after")
    def _aligns_a_random_projector(self) -> "Config":
        is_random = self.model.base in PRESETS and not self.model.start and self.start_of("sft") == BASE
        if self.sft.align_projector and "sft" in self.stages and not is_random:
            raise ValueError("sft.align_projector would undo this model's trained projector. Set it to false")
        return self

    @model_validator(mode="after")
    def _uses_earlier_stages(self) -> "Config":
        for stage in self.trainings:
            teachers = self.opd.teachers if stage == "opd" else ()
            for name in {self.start_of(stage), *(item.model for item in teachers)} & set(TRAINING_STAGES):
                if name not in self._before(stage):
                    key = "start" if name == self.start_of(stage) else "teachers"
                    raise ValueError(f"{stage}.{key} names {name}, which is not among the stages before it")
            if teachers and all(
                item.model == self.start_of(stage) and not item.privileged for item in teachers
            ):
                raise ValueError(
                    "The teacher is the student's own start, so there is nothing to learn. "
                    "Make it privileged, or change opd.start"
                )
        return self

    @property
    def trainings(self) -> list[TrainingStage]:
        return [stage for name in self.stages for stage in TRAINING_STAGES if stage == name]

    @property
    def teachers(self) -> list[str]:
        """The models that this run distils."""
        return [item.model for item in self.opd.teachers if "opd" in self.stages]

    def training(self, stage: str) -> AnyTrainSettings:
        return getattr(self, stage)

    def start_of(self, stage: TrainingStage) -> str:
        return self.training(stage).start or [BASE, *self._before(stage)][-1]

    def _before(self, stage: TrainingStage) -> list[TrainingStage]:
        return list(takewhile(lambda name: name != stage, self.trainings))

    def rubric_for(self, votes: pd.DataFrame | None) -> Rubric:
        if not self.rubric:
            return paper_rubric() if votes is None else rubric_of(votes.dimension.unique())
        if isinstance(rubric := load_rubric(self.rubric), ScaledRubric):
            raise UserError(f"{self.rubric} has a scale, so it scores single recordings. Give one for pairs.")
        return rubric

    def scaled_rubric(self) -> ScaledRubric | None:
        if isinstance(rubric := load_rubric(self.rubric) if self.rubric else None, Rubric):
            raise UserError(
                f"{self.rubric} compares pairs. To score with it, add a line like `scale: [1, 5]`."
            )
        return rubric

    def judge(self, name: Location, rubric: Rubric | None = None, bill: Usage | None = None) -> Judge:
        given = load_rubric(self.rubric) if self.rubric else None
        return load_judge(name, rubric or given, self.hosted, bill, self.generation)


def load_config(path: Location | None, overrides: Sequence[str]) -> Config:
    shipped = {file.stem: str(file) for file in sorted(Path(__file__).with_name("configs").rglob("*.yaml"))}
    if path and str(path) not in shipped and not storage.exists(path):
        raise UserError(f"There is no config {path}. Give a file, or one of: {', '.join(shipped)}.")
    return load_settings(Config, path, overrides, shipped)
