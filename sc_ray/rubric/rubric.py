"""A rubric: the dimensions on which two recordings are compared. Overall always follows them."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from sc_ray.runtime.settings import Settings, load_settings

OVERALL = "overall"
Choice = Literal["A", "Tie", "B"]
CHOICES: tuple[Choice, ...] = ("A", "Tie", "B")


def dimension_name(text: str) -> str:
    """Names match whatever their case and spacing."""
    return " ".join(text.lower().split())


class Dimension(Settings):
    name: str = Field(min_length=1)
    title: str = Field(min_length=1)
    question: str = Field(min_length=1)

    _normalise = field_validator("name")(dimension_name)


class Rubric(Settings):
    dimensions: tuple[Dimension, ...]

    @field_validator("dimensions")
    @classmethod
    def _distinct(cls, dimensions: tuple[Dimension, ...]) -> tuple[Dimension, ...]:
        if len({OVERALL, *(dimension.name for dimension in dimensions)}) <= len(dimensions):
            raise ValueError("Each name may appear once, and 'overall' is always there without being listed")
        return dimensions

    @property
    def names(self) -> list[str]:
        return [*(dimension.name for dimension in self.dimensions), OVERALL]

    @property
    def codes(self) -> dict[str, Dimension]:
        """The dimensions by the codes that replies use: D1, D2 and so on."""
        return {f"D{number}": dimension for number, dimension in enumerate(self.dimensions, 1)}


@cache
def paper_rubric() -> Rubric:
    return load_settings(Rubric, Path(__file__).with_name("speech.yaml"))


def rubric_of(names: Iterable[str]) -> Rubric:
    """The rubric for these dimensions: the paper's wording where it has one, then the rest by name."""
    wanted = set(names) - {OVERALL}
    known = [dimension for dimension in paper_rubric().dimensions if dimension.name in wanted]
    others = [
        Dimension(name=name, title=name.capitalize(), question=f"Which one is better in {name}?")
        for name in sorted(wanted - set(paper_rubric().names))
    ]
    return Rubric(dimensions=(*known, *others))
