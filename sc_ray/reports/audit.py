"""An audit as tables, for the terminal and the page alike."""

from typing import get_args

from sc_ray.evaluation.audit.audit import Audit, Audited
from sc_ray.evaluation.audit.statistics import Estimate
from sc_ray.evaluation.audit.verdict import Outcome
from sc_ray.evaluation.bootstrap import Interval
from sc_ray.reports.grid import Grid, percent, points

_CHECKS = {
    "people_agree": "people agree",
    "ranking": "ranking",
    "within_one": "within one",
    "beats_constant": "beats a constant",
    "closeness": "closeness",
    "helps_panel": "helps the panel",
}
_OUTCOMES = get_args(Outcome)
_RANKS = {"human_human_rho": "People with people", "judge_human_rho": "Judge with people", "rho_gap": "Gap"}
_NEAR = {
    "within_one": "Judge",
    "listener_within_one": "Held-out listener",
    "constant_within_one": "Best constant",
}
_ERRORS = {
    "bias": "Bias",
    "held_out_error": "Judge's error",
    "listener_error": "Listener's error",
    "gain_on_constant": "Gain on a constant",
}
_SPREAD = {
    "human_alpha": "Alpha of people",
    "alpha_with_judge": "With the judge",
    "people_at_top": "People at the top",
    "judge_at_top": "Judge at the top",
}
_SHARES = {*_NEAR, "people_at_top", "judge_at_top"}


def _number(value: float | None, interval: Interval | None = None) -> str:
    if value is None:
        return "undefined"
    return f"{value:z.2f} ({interval[0]:z.2f} to {interval[1]:z.2f})" if interval else f"{value:z.2f}"


def _estimate(item: Estimate) -> str:
    return _number(item.value, item.interval)


def figure(item: Audited, name: str, with_interval: bool = True) -> str:
    value = getattr(item, name)
    return (percent if name in _SHARES and value is not None else _number)(
        value, item.intervals.get(name) if with_interval else None
    )


def verdict_grid(title: str, dimensions: dict[str, Audited]) -> Grid:
    rows = [[name, item.verdict, item.reason, str(item.recordings)] for name, item in dimensions.items()]
    return Grid(title, ["Dimension", "Verdict", "Why", "Recordings"], rows, 3)


def _figure_grid(title: str, dimensions: dict[str, Audited], columns: dict[str, str]) -> Grid:
    rows = [[name, *(figure(item, key) for key in columns)] for name, item in dimensions.items()]
    return Grid(title, ["Dimension", *columns.values()], rows)


def rank_grid(dimensions: dict[str, Audited]) -> Grid:
    return _figure_grid("Mean pairwise Spearman's rho", dimensions, _RANKS)


def level_grids(dimensions: dict[str, Audited]) -> list[Grid]:
    return [
        _figure_grid("Within one point of the people's mean", dimensions, _NEAR),
        _figure_grid("Distance from the people's mean, in points", dimensions, _ERRORS),
        _figure_grid("Ordinal Krippendorff's alpha, and scores at the top of the scale", dimensions, _SPREAD),
    ]


def rule_grids(audit: Audit) -> list[Grid]:
    checks = [
        [
            name,
            *(
                ", ".join(words for key, words in _CHECKS.items() if item.checks[key] == each)
                for each in _OUTCOMES
            ),
        ]
        for name, item in audit.dimensions.items()
    ]
    counts = [
        [
            f"Gap at most {row.threshold:g}"
            if row.setting == "rho_gap"
            else f"Within one on {row.threshold:.0%}",
            "in use" * (row.threshold == getattr(audit.settings, row.setting)),
            *map(str, (row.by_figure, row.by_interval, row.substitutes)),
        ]
        for row in audit.sensitivity
    ]
    header = ["Threshold", "", "By the figure", "By its interval", "Substitutes"]
    return [
        Grid("The checks behind each verdict", ["Dimension", *map(str.capitalize, _OUTCOMES)], checks, 5),
        Grid(f"How many of the {len(audit.headline)} dimensions pass at other thresholds", header, counts, 2),
    ]


def part_grids(audit: Audit) -> list[Grid]:
    """The degraded recordings, and each stratum."""
    columns = {
        "human_human_rho": "People's rho",
        "judge_human_rho": "Judge's rho",
        "rho_gap": "Gap",
        "within_one": "Within one",
        "bias": "Bias",
    }
    return [
        Grid(
            title,
            ["Dimension", "Verdict", "Recordings", *columns.values()],
            [
                [
                    name,
                    item.verdict,
                    str(item.recordings),
                    *(figure(item, key, key == "rho_gap") for key in columns),
                ]
                for name, item in part.items()
            ],
            2,
        )
        for title, part in {"Degraded recordings": audit.degraded, **audit.strata}.items()
        if part
    ]


def recall_grids(audit: Audit) -> list[Grid]:
    rows = [
        [
            f"{cell.defect}, {cell.dimension}",
            cell.finding + f", needs {cell.clips_needed}" * (cell.finding == "underpowered"),
            str(cell.clips),
            f"{cell.judge:.0%}",
            f"{cell.people:.0%}",
            points(cell.interval),
            f"{cell.mcnemar_p:.3f} ({cell.holm_p:.3f})",
        ]
        for cell in audit.recall
    ]
    header = ["Defect, dimension", "Finding", "Clips", "Judge", "People", "Difference", "McNemar's p (Holm)"]
    return [Grid("Recall of each defect", header, rows, 2)] if rows else []


def change_grids(audit: Audit) -> list[Grid]:
    ranks, levels, corrections = [], [], []
    for name, item in audit.swap.items():
        ranks.append(
            [
                name,
                item.ranking,
                *map(_estimate, (item.old_rho, item.new_rho, item.rho_loss)),
                _number(item.rho_between.value),
            ]
        )
        levels.append([name, item.level, *map(_estimate, (item.old_bias, item.new_bias, item.drift))])
        if (fit := item.correction) and item.level != "pass":
            corrections.append(
                [
                    name,
                    f"{fit.slope:.3f} * score {fit.intercept:+z.3f}",
                    _number(fit.error_before),
                    _number(fit.error_after),
                ]
            )
    again = [
        [name, str(item.runs), _estimate(item.rho), percent(item.same_score.value, item.same_score.interval)]
        for name, item in audit.retest.items()
    ]
    grids = [
        Grid(
            "The swap: rho with the people",
            ["Dimension", "Ranking", "Old", "New", "Loss", "Old with new"],
            ranks,
            2,
        ),
        Grid(
            "The swap: level, in points", ["Dimension", "Level", "Old bias", "New bias", "Drift"], levels, 2
        ),
        Grid(
            "Correcting the new scores, and their distance from the old",
            ["Dimension", "Correction", "Before", "After"],
            corrections,
            2,
        ),
        Grid("The judge run again", ["Dimension", "Runs", "Rho between runs", "Same score"], again),
    ]
    return [grid for grid in grids if grid.rows]
