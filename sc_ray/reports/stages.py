"""What the stages of a run found, as grids."""

from sc_ray.calibration.fit import Calibration
from sc_ray.calibration.scales import Line, ScaleCalibration
from sc_ray.evaluation.agreement import Agreement
from sc_ray.judges.labels import LabelSummary
from sc_ray.reports.evaluation import (
    HEADLINES,
    agreement_grid,
    clusters_phrase,
    differences_grid,
    rationale_grids,
    seeds_grids,
)
from sc_ray.reports.grid import Grid, decimal, percent
from sc_ray.reports.report import Report
from sc_ray.rubric.rubric import CHOICES, OVERALL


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
    share = summary.kept / max(1, summary.kept + sum(summary.rejected.values()))
    return Grid(f"Labels: {summary.kept} kept ({share:.0%}){rejected}", ["Dimension", *CHOICES], rows)


def labeler_grids(report: Report) -> list[Grid]:
    if not report.labelers:
        return []
    raters: dict[str, Agreement] = {"calibrated": report.judges["calibrated"].dev}
    for name, labeler in report.labelers.items():
        raters |= {name: labeler.direct, f"{name} with hints": labeler.hinted}
    rows = [
        [name, *(percent(getattr(figures, key)) for key in HEADLINES), str(figures.unanswered)]
        for name, figures in raters.items()
    ]
    return [
        Grid("Labelers on dev, with out-of-fold hints", ["", *HEADLINES.values(), "Unanswered"], rows),
        *(
            differences_grid(f"What hints add to {name}", item.hinted.against or {})
            for name, item in report.labelers.items()
        ),
    ]


def judge_grids(report: Report) -> list[Grid]:
    """Each judge beside the human reference: on test, or on dev when test has no votes."""
    tested = {name: figures.test for name, figures in report.judges.items() if figures.test}
    if not tested:
        return [dev_grid(report)]
    best = tested[report.best]
    bare = {name: item.verdicts_only_test for name, item in report.judges.items() if item.verdicts_only_test}
    rows = [
        [
            name,
            *(percent(getattr(rater, key)) for key in list(HEADLINES)[:2] for rater in (tested[name], test)),
        ]
        for name, test in bare.items()
    ]
    header = ["", "Overall accuracy", "with verdicts only", "Macro-F1", "with verdicts only"]
    return [
        agreement_grid(f"Test split, {best.pairs} pairs with a majority, in {clusters_phrase(best)}", tested),
        *(
            differences_grid(f"{name} minus {report.best} on test", test.against)
            for name, test in tested.items()
            if test.against
        ),
        *(
            grid
            for stage, pooled in report.seeds.items()
            for grid in seeds_grids(pooled, f"{stage} over seeds")
        ),
        *([Grid("Full replies and --verdicts-only on test", header, rows)] if rows else ()),
        *rationale_grids(tested),
    ]


def dev_grid(report: Report) -> Grid:
    judges = {name: figures.dev for name, figures in report.judges.items()}
    return agreement_grid(f"Dev split, {judges[report.best].pairs} pairs", judges)


def scale_grid(calibration: ScaleCalibration) -> Grid:
    def strongest(line: Line) -> str:
        terms = sorted(
            line.terms, key=lambda term: -abs(term.weight) * (term.ranking.ranks[-1] - term.ranking.ranks[0])
        )
        return ", ".join(term.measure for term in terms[:3])

    rows = [
        [
            name,
            strongest(fit.lines[0]),
            str(fit.recordings),
            *map(decimal, (fit.rho, fit.error, fit.constant_error)),
        ]
        for name, fit in calibration.dimensions.items()
    ]
    header = ["Scale", "Strongest measures", "Recordings", "Rho", "Error", "Constant's error"]
    return Grid("Out of fold on dev, against the listeners' mean", header, rows, text_columns=2)
