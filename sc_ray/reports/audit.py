"""An audit as tables and sentences, for the terminal and the page alike."""

from collections import Counter
from itertools import groupby
from typing import get_args

from sc_ray.evaluation.audit.audit import Audit, Audited
from sc_ray.evaluation.audit.statistics import Estimate
from sc_ray.evaluation.audit.verdict import Outcome
from sc_ray.evaluation.bootstrap import Interval
from sc_ray.reports.grid import Grid, counted, percent, points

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
_SWAP = {
    "pass": "The swap keeps the ranking and the level on every dimension.",
    "fail": "The swap is not safe as it stands.",
    "undecided": "These recordings cannot show that the swap is safe.",
}
_SWAP_FAULTS = {
    "coverage": "the new judge lacks scores for too many recordings that the old one scored.",
    "ranking": "the new judge ranks worse, which no correction mends.",
    "level": "the level has drifted. Apply the correction before comparing with earlier scores.",
}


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


def headline(audit: Audit) -> str:
    if not audit.headline:
        return "No dimension has natural recordings that the judge scored on the people's scale."
    counts = Counter(audit.dimensions[name].verdict for name in audit.headline)
    rest = ", ".join(
        f"{verdict} on {count}" for verdict, count in counts.most_common() if verdict != "substitute"
    )
    total = counted(len(audit.headline), "dimension")
    return f"{audit.rater} can replace a rater on {counts['substitute']} of {total}{rest and f'; {rest}'}."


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


def findings(audit: Audit) -> list[str]:
    people = ", ".join(audit.people) if len(audit.people) <= 10 else f"{len(audit.people)} raters"
    scales = " and ".join(dict.fromkeys(f"{low:g} to {high:g}" for low, high in audit.scales.values()))
    lines = [
        *_swap_findings(audit),
        *_recall_findings(audit),
        f"The people are {people}, scoring from {scales}.",
    ]
    for name, (low, high) in audit.judge_scales.items():
        guess = " That range is taken from its scores; audit.judge_scales sets it." * (
            name not in audit.settings.judge_scales
        )
        lines.append(
            f"On {name} the judge scores from {low:g} to {high:g}. "
            f"It is mapped linearly, and is not in the count.{guess}"
        )
    for name, item in audit.dimensions.items():
        lines += _dimension_findings(name, item, audit)
    if cost := audit.cost:
        ratio = f", a ratio of {cost.ratio:,.1f}" if cost.ratio else ""
        lines.append(
            f"By your figures, people cost {cost.people:,.2f} "
            f"and the judge with its spot checks {cost.judge:,.2f}{ratio}. "
            "That saving holds only where the judge can replace a rater."
        )
    return [*lines, *audit.notes]


def _dimension_findings(name: str, item: Audited, audit: Audit) -> list[str]:
    lines = [
        f"On {name} some figures are undefined: {why}." for why in dict.fromkeys(item.undefined.values())
    ]
    low, high = audit.scales[name]
    if item.has_ceiling:
        lines.append(
            f"On {name} {item.people_at_top:.0%} of people's scores are the top one, "
            "which lowers rho and alpha and flatters within one."
        )
    if item.answered < 1:
        lines.append(
            f"On {name} the judge has no score for {1 - item.answered:.1%} of the recordings. "
            "Within one counts them as misses."
        )
    if item.checks["within_one"] == "waived":
        lines.append(
            f"On {name} a held-out listener is itself within one point on only "
            f"{item.listener_within_one:.0%}, so that check is waived."
        )
    if abs(item.bias or 0) > (high - low) / 4 and name not in audit.judge_scales:
        lines.append(
            f"On {name} the judge's level is far off. If it uses another scale, set audit.judge_scales."
        )
    return lines


def _swap_findings(audit: Audit) -> list[str]:
    lines = [_SWAP[audit.swap_outcome]] if audit.swap_outcome else []
    for check, words in _SWAP_FAULTS.items():
        if names := [name for name, item in audit.swap.items() if getattr(item, check) == "fail"]:
            lines.append(f"On {', '.join(names)} {words}")
    return lines


def _recall_findings(audit: Audit) -> list[str]:
    missed = (cell for cell in audit.recall if cell.finding == "people notice more")
    lines = [
        f"The judge misses {defect} that people notice, on {', '.join(cell.dimension for cell in cells)}."
        for defect, cells in groupby(missed, lambda cell: cell.defect)
    ]
    if weak := sum(cell.finding == "underpowered" for cell in audit.recall):
        lines.append(f"{weak} of the {len(audit.recall)} recall cells have too few clips to show parity.")
    return lines
