"""What a judge tells its clients about itself."""

from pydantic import BaseModel

from sc_ray.evaluation.agreement import Agreement
from sc_ray.rubric.rubric import Rubric
from sc_ray.rubric.scales import ScaledRubric
from sc_ray.runtime.store import fingerprint


class ScaleFigures(BaseModel):
    """Out of fold, against the listeners' mean."""

    recordings: int
    rho: float
    error: float


class Profile(BaseModel):
    name: str
    kind: str
    version: str
    """A digest of what decides its answers."""
    rubric: Rubric | None = None
    """None if it does not compare pairs."""
    scales: ScaledRubric | None = None
    """None if it does not score recordings."""
    dev: Agreement | None = None
    verdicts_only_dev: Agreement | None = None
    scales_dev: dict[str, ScaleFigures] = {}


def version_of(card: BaseModel, *more: object) -> str:
    return fingerprint(card.model_dump(mode="json"), *more)[:12]


class Listing(BaseModel):
    judges: list[Profile]
    """The first is the default."""
