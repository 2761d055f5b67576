"""A table of text, for the terminal and the HTML report alike, and how figures are written in it."""

from dataclasses import dataclass

from sc_ray.evaluation.bootstrap import Interval


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold numbers."""


def percent(rate: float | None, interval: Interval | None = None) -> str:
    if rate is None:
        return "-"
    return f"{rate:.1%} ({100 * interval[0]:.0f} to {100 * interval[1]:.0f})" if interval else f"{rate:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def points(interval: Interval | None) -> str:
    return (
        "needs two clusters" if interval is None else f"{100 * interval[0]:+.1f} to {100 * interval[1]:+.1f}"
    )
