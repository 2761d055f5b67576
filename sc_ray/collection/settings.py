"""Settings of `pairs`, `synthesize`, `import` and `annotate`."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, NonNegativeFloat

from sc_ray.rubric.rubric import Choice
from sc_ray.runtime.settings import Settings


def _naming(*groups: str) -> AfterValidator:
    def check(pattern: re.Pattern[str]) -> re.Pattern[str]:
        if missing := [group for group in groups if group not in pattern.groupindex]:
            raise ValueError(f"Give it a group like (?P<{missing[0]}>[^_]+)")
        return pattern

    return AfterValidator(check)


def _any_share(shares: tuple[float, float, float]) -> tuple[float, float, float]:
    if not any(shares):
        raise ValueError("Give some split a share")
    return shares


class PairsSettings(Settings):
    shares: Annotated[
        tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat], AfterValidator(_any_share)
    ] = (8, 1, 1)
    """Of train, dev and test."""
    per_line: int = Field(10, ge=1, le=1000)
    to_rate: int = Field(600, ge=0)
    """Pairs for people, half of dev and half of test."""
    control_share: float = Field(0.1, ge=0, le=1)
    """Of those, natural speech against a system's."""
    speaker_pattern: Annotated[re.Pattern[str], _naming("speaker")] | None = None
    seed: int = 42


class SynthesizeSettings(Settings):
    takes: int = Field(4, ge=1, le=1000)
    """Of each line, from each system, with the line's own reference."""
    contrast_takes: int = Field(1, ge=0, le=1000)
    """With each other reference."""
    use_gpus: bool = True
    seed: int = 42


class ImportSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[
        Literal[
            "rater", "dimension", "line", "audio", "system", "score", "reference",
            "audio_a", "audio_b", "system_a", "system_b", "cmos", "choice",
        ],
        str,
    ] = {}  # fmt: skip
    scores: tuple[str, ...] = ()
    """Columns that each hold one dimension's scores."""
    choices: dict[str, Choice] = {}
    pattern: Annotated[re.Pattern[str], _naming("line", "system")] | None = None
    """Finds both in a clip's name."""
    dimension: str = Field("quality", min_length=1)
    """For results that name none."""
    overall: str | None = None
    """The dimension that also gives the Overall votes."""
    tie_margin: float | None = Field(None, ge=0)
    """By default a twentieth of the scale."""
    cmos_favours: Literal["a", "b"] | None = None
    per_line: int = Field(45, ge=1)
    reference_floor: float = Field(90, ge=0, le=100)
    reference_misses: float = Field(0.15, ge=0, le=1)
    """A rater goes who put the hidden reference under the floor in more than this share of trials."""


class AnnotateSettings(Settings):
    raters_per_pair: int = Field(3, ge=1)
    anchors: int = Field(30, ge=0)
    """That every rater gets. Never more than a tenth of the test."""
    comparisons: int = Field(240, ge=1)
    """Of rationales."""
    repeat_share: float = Field(0.1, ge=0, le=1)
    """Of those, the share that a second rater also gets."""
    seed: int = 42
