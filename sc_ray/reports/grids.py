"""Figures as rows of text, for the terminal and the HTML report alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from sc_ray.calibration.fit import Calibration
from sc_ray.evaluation.agreement import Agreement, Figures
from sc_ray.evaluation.bootstrap import Difference
from sc_ray.judges.labels import LabelSummary
from sc_ray.reports.report import Report
from sc_ray.rubric.rubric import CHOICES, OVERALL

HUMAN = "one listener"
HEADLINES = {"overall_accuracy": "Overall accuracy", "dimension_macro_f1": "Macro-F1", "tie_mae": "Tie MAE"}


@dataclass(frozen=True)
class Grid:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """The columns after these hold numbers."""


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def agreement_grid(title: str, judges: Mapping[str, Agreement]) -> Grid:
    """Judges that were scored on the same votes, beside the human reference."""
    human = next(iter(judges.values())).human
    raters: dict[str, Figures] = {**judges, HUMAN: human}
    rows = [[label, *(percent(getattr(r, key)) for r in raters.values())] for key, label in HEADLINES.items()]
    rows[2:2] = [
        [f"  {name}", *(percent(r.dimensions[name].macro_f1) for r in raters.values())]
        for name in human.dimensions
    ]
    rows[1:1] = [
        [
            f"  {level} consensus",
            *(percent(getattr(r, f"{level}_consensus_accuracy")) for r in raters.values()),
        ]
        for level in ("high", "low")
    ]
    rows.append(["Unanswered", *(str(judge.unanswered) for judge in judges.values()), ""])
    return Grid(title, ["", *raters], rows)


def differences_grid(title: str, differences: Mapping[str, Difference]) -> Grid:
    def interval(bounds: tuple[float, float] | None) -> str:
        return "needs two clusters" if bounds is None else f"{100 * bounds[0]:+.1f} to {100 * bounds[1]:+.1f}"

    rows = [
        [HEADLINES[key], f"{100 * item.difference:+.1f}", interval(item.interval)]
        for key, item in differences.items()
    ]
    return Grid(title, ["", "Points", "95% interval"], rows)


def calibration_grids(calibration: Calibration) -> list[Grid]:
    fits = calibration.dimensions
    measures = []
    for name, fit in fits.items():
        first = {mapping.languages: mapping.measures for mapping in reversed(fit.mappings)} or {None: ()}
        screened = dict.fromkeys(measure for item in fit.screened for measure in item.measures)
        for languages, kept in first.items():
            dropped = ", ".join(measure for measure in screened if measure not in kept)
            measures.append(
                [f"{name} ({languages})" if languages else name, ", ".join(kept) or "none", dropped]
            )
    dev = {name: item.macro_f1 for name, item in calibration.dev.dimensions.items()}
    dev[OVERALL] = calibration.dev.overall_accuracy  # type: ignore[assignment]
    scores = [
        [
            name,
            str(fit.pairs),
            *map(percent, (dev[name], fit.checks.unseen_system, fit.baseline.score)),
            *map(percent, (fit.checks.lengths_only, fit.checks.systems_only)),
        ]
        for name, fit in fits.items()
    ]
    header = [
        "",
        "Pairs",
        "Judge",
        "On an unseen system",
        "Commonest class",
        "Lengths only",
        "System names only",
    ]
    return [
        Grid("Measures, the weightiest first", ["", "Kept", "Dropped"], measures, text_columns=3),
        Grid("Out of fold on dev: macro-F1, and accuracy for overall", header, scores),
    ]


def labels_grid(summary: LabelSummary) -> Grid:
    rejected = "".join(f", {count} rejected ({reason})" for reason, count in summary.rejected.items())
    rows = [[name, *(str(counts.get(c, 0)) for c in CHOICES)] for name, counts in summary.balance.items()]
    return Grid(f"Labels: {summary.kept} kept{rejected}", ["Dimension", *CHOICES], rows)


def judge_grids(report: Report) -> list[Grid]:
    """Each judge beside the human reference: on test, or on dev when test has no votes."""
    tested = {name: figures.test for name, figures in report.judges.items() if figures.test}
    if not tested:
        return [dev_grid(report)]
    return [
        agreement_grid(f"Test split, {tested[report.best].pairs} pairs", tested),
        *(
            differences_grid(f"{name} minus {report.best} on test, {test.clusters} clusters", test.against)
            for name, test in tested.items()
            if test.against
        ),
    ]


def dev_grid(report: Report) -> Grid:
    judges = {name: figures.dev for name, figures in report.judges.items()}
    return agreement_grid(f"Dev split, {judges[report.best].pairs} pairs", judges)


def verdict(report: Report) -> str:
    """The result in plain words."""
    best = report.judges[report.best]
    figures, split = (best.test, "test") if best.test else (best.dev, "dev")
    opening = f"The {report.best} judge did best on dev." if len(report.judges) > 1 else ""
    subject = "It" if opening else f"The {report.best} judge"
    if figures.overall_accuracy is None:
        score = f"has a macro-F1 of {percent(figures.dimension_macro_f1)} on {figures.pairs} {split} pairs"
        human = f"one listener has {percent(figures.human.dimension_macro_f1)}"
    else:
        score = (
            f"picks the same recording as the listeners' majority in {percent(figures.overall_accuracy)} "
            f"of {figures.overall_pairs} {split} pairs"
        )
        human = f"one listener does in {percent(figures.human.overall_accuracy)}"
    return f"{opening} {subject} {score}; {human}.".strip()
