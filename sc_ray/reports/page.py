"""`report.html`: one file that opens offline."""

from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from sc_ray.reports import grids
from sc_ray.reports.report import Report


@dataclass(frozen=True)
class Curve:
    """A line chart. Points are fractions of the axes, which run from 0 to `steps` and to `top`."""

    title: str
    steps: int
    top: str
    points: list[tuple[float, float]]


def render_page(report: Report) -> bytes:
    pages = Environment(
        loader=PackageLoader("sc_ray.reports", "."), autoescape=True, undefined=StrictUndefined
    )
    page = pages.get_template("report.html").render(report=report, grids=grids, curves=_curves(report))
    return page.encode()


def _curves(report: Report) -> list[Curve]:
    curves, steps = [], len(report.training)
    titles = {"loss": "Training loss", "dev_overall_accuracy": "Dev Overall accuracy"}
    for key, title in titles.items():
        if values := {row["step"]: row[key] for row in report.training if row.get(key) is not None}:
            top, label = (max(values.values()), "{:.2f}") if key == "loss" else (1, "{:.0%}")
            points = [(step / steps, value / top) for step, value in values.items()]
            curves.append(Curve(title, steps, label.format(top), points))
    return curves
