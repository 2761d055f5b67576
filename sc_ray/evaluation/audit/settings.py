"""The audit's thresholds, scales and costs."""

from typing import Annotated

from pydantic import AfterValidator, Field

from sc_ray.rubric.rubric import dimension_name
from sc_ray.rubric.scales import Scale
from sc_ray.runtime.settings import Settings

Scales = dict[Annotated[str, AfterValidator(dimension_name)], Scale]


class CostSettings(Settings):
    recordings: int = Field(gt=0)
    raters: float = Field(3, gt=0)
    """For each recording."""
    minutes_per_rating: float = Field(gt=0)
    hourly_rate: float = Field(gt=0)
    judge_per_recording: float = Field(ge=0)
    spot_checks: float = Field(0, ge=0, le=1)
    """The share of recordings that people still rate."""


class AuditSettings(Settings):
    people: tuple[str, ...] = ()
    scale: Scale | None = None
    scales: Scales = {}
    judge_scales: Scales = {}
    resample_by: str = "item_id"
    rho_gap: float = Field(0.07, ge=0, le=1)
    within_one: float = Field(0.6, ge=0, le=1)
    error_ratio: float = Field(1.25, gt=0)
    people_rho: float = Field(0.3, ge=0, le=1)
    answered: float = Field(0.9, ge=0, le=1)
    least_recordings: int = Field(20, ge=2)
    defect_drop: float = Field(0.5, gt=0)
    recall_margin: float = Field(0.2, gt=0, lt=1)
    drift: float = Field(0.0625, gt=0)
    """As a share of the scale's range."""
    cost: CostSettings | None = None
