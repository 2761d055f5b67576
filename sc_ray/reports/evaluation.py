"""An evaluation and a ranking as grids."""

from collections.abc import Mapping
from itertools import starmap

from sc_ray.data.splits import GROUPINGS
from sc_ray.evaluation.agreement import Agreement, Figures
from sc_ray.evaluation.confidence import Confidence
from sc_ray.evaluation.evaluate import Evaluation, Slice
from sc_ray.evaluation.intervals import Difference, Intervals
from sc_ray.evaluation.ranking import Group, Ranking
from sc_ray.reports.grid import Grid, decimal, percent, points
from sc_ray.runtime.words import counted

HUMAN = "one listener"
HEADLINES = {"overall_accuracy": "Overall accuracy", "dimension_macro_f1": "Macro-F1", "tie_mae": "Tie MAE"}
SHORTCUTS = {"first": "the first clip", "louder": "the louder clip", "longer": "the longer clip"}


def clusters_phrase(result: Evaluation) -> str:
    return f"{counted(result.clusters, 'cluster')} by {GROUPINGS.get(result.clustered_by, 'pair')}"


def has_panel(figures: Agreement) -> bool:
    """With one vote on each pair, a listener only agrees with that same vote."""
    return not isinstance(figures, Evaluation) or bool(figures.listeners.dimensions)


def agreement_grid(title: str, judges: Mapping[str, Agreement]) -> Grid:
    """Judges that were scored on the same votes, beside the human reference."""
    first = next(iter(judges.values()))
    raters: list[tuple[Figures, Intervals]] = [
        (judge, judge.intervals if isinstance(judge, Evaluation) else {}) for judge in judges.values()
    ]
    human = [HUMAN] * has_panel(first)
    if human:
        raters.append((first.human, first.human_intervals if isinstance(first, Evaluation) else {}))

    def row(label: str, key: str) -> list[str]:
        return [label, *(percent(getattr(rater, key), bounds.get(key)) for rater, bounds in raters)]

    overall, macro_f1, tie_mae = (row(label, key) for key, label in HEADLINES.items())
    rows = [
        overall,
        *(row(f"  {level} consensus", f"{level}_consensus_accuracy") for level in ("high", "low")),
        macro_f1,
        *(
            [f"  {name}", *(percent(r.dimensions[name].macro_f1) for r, _ in raters)]
            for name in first.dimensions
        ),
        tie_mae,
        row("Tie recall", "tie_recall"),
    ]
    unanswered = ["Unanswered", *(str(judge.unanswered) for judge in judges.values()), *[""] * len(human)]
    return Grid(title, ["", *judges, *human], [*(cells for cells in rows if cells[-1] != "-"), unanswered])


def differences_grid(title: str, differences: Mapping[str, Difference]) -> Grid:
    rows = [
        [HEADLINES[key], f"{100 * item.difference:+.1f}", points(item.interval)]
        for key, item in differences.items()
    ]
    return Grid(title, ["", "Points", "95% interval"], rows)


def _headline_grid(title: str, raters: Mapping[str, Figures | None]) -> Grid:
    given = {name: figures for name, figures in raters.items() if figures}
    keys = [key for key in HEADLINES if any(getattr(figures, key) is not None for figures in given.values())]
    rows = [[name, *(percent(getattr(figures, key)) for key in keys)] for name, figures in given.items()]
    return Grid(title, ["", *(HEADLINES[key] for key in keys)], rows)


def reference_grids(result: Evaluation) -> list[Grid]:
    """What the figures should be read against: listeners among themselves, and answers that hear nothing."""
    raters = {
        "One listener, against the panel": result.human if has_panel(result) else None,
        "One listener, against the others": result.listeners.leave_one_out,
        "Random": result.baselines["random"],
        "Always Tie": result.baselines["always_tie"] if result.dimensions else None,
    }
    grids = [_headline_grid("Points of reference", raters)]
    rows = [
        [name, percent(item.pairwise_agreement), decimal(item.alpha)]
        for name, item in result.listeners.dimensions.items()
    ]
    if rows:
        grids.append(Grid("Listeners among themselves", ["", "Two agree", "Krippendorff's alpha"], rows))
    return grids


def ties_grids(result: Evaluation) -> list[Grid]:
    rows = [
        [name, *map(percent, (item.tie_rate, item.majority_tie_rate, item.tie_recall))]
        for name, item in result.dimensions.items()
    ]
    return [Grid("Ties", ["", "Judge", "Majority", "Recall"], rows)] if rows else []


def rationale_grids(judges: Mapping[str, Evaluation]) -> list[Grid]:
    rows = []
    for name, result in judges.items():
        if found := result.rationales:
            faults = found.quotes, found.times, found.contradictions
            rows.append(
                [name, str(found.rationales), *(f"{item.wrong} of {item.checked}" for item in faults)]
            )
    header = [
        "",
        "Rationales",
        "Quote absent words",
        "Cite a time outside the clip",
        "Contradict the verdict",
    ]
    return [Grid("Faulty rationales, of those that make such a claim", header, rows)] if rows else []


def coverage_grid(name: str, confidence: Confidence) -> Grid:
    rows = [
        [f"{cut.threshold:.3f}", percent(cut.coverage), percent(cut.accuracy)] for cut in confidence.coverage
    ]
    title = (
        f"Confidence on {name}: AUC {decimal(confidence.auc)}, off by {percent(confidence.calibration_error)}"
    )
    return Grid(title, ["At least", "Verdicts kept", "Accuracy"], rows)


def probe_grids(result: Evaluation) -> list[Grid]:
    """Shortcuts, and the two presentation orders."""
    rows = [
        [
            SHORTCUTS[name].capitalize(),
            str(item.pairs),
            percent(item.judge),
            percent(item.listeners),
            points(item.interval),
        ]
        for name, item in result.shortcuts.items()
    ]
    header = ["", "Pairs", "Judge", "Listeners", "Gap, 95% interval"]
    grids = [Grid("How often each picks", header, rows)] if rows else []
    if orders := result.orders:
        title = f"The two orders agree on {percent(orders.consistency, orders.interval)}"
        grids.append(_headline_grid(title, {"A first": orders.as_given, "B first": orders.swapped}))
    return grids


def seeds_grids(result: Evaluation, title: str = "Over seeds") -> list[Grid]:
    rows = [
        [HEADLINES[key], str(len(item.values)), percent(item.mean), percent(item.deviation)]
        for key, item in (result.seeds or {}).items()
    ]
    return [Grid(title, ["", "Runs", "Mean", "Sample deviation"], rows)] if rows else []


def slice_grids(result: Evaluation) -> list[Grid]:
    keys = [key for key in ("overall_accuracy", "dimension_macro_f1") if getattr(result, key) is not None]
    human_keys = keys * has_panel(result)

    def row(value: str, part: Slice) -> list[str]:
        own = (percent(getattr(part, key), part.intervals.get(key)) for key in keys)
        return [
            value or "(blank)",
            str(part.pairs),
            *own,
            *(percent(getattr(part.human, k)) for k in human_keys),
        ]

    header = [
        "",
        "Pairs",
        *(HEADLINES[key] for key in keys),
        *(f"Listener's {HEADLINES[k]}" for k in human_keys),
    ]
    return [
        Grid(f"By {name}", header, list(starmap(row, parts.items()))) for name, parts in result.slices.items()
    ]


def correlation_grids(result: Evaluation) -> list[Grid]:
    rows = [
        [name, str(item.systems), decimal(item.spearman), decimal(item.kendall)]
        for name, item in result.rank_correlation.items()
    ]
    title = "The judge's ranking of systems against the listeners'"
    return [Grid(title, ["", "Systems", "Spearman", "Kendall"], rows)] if rows else []


def named_groups(ranking: Ranking) -> dict[str, Group]:
    """Each linked group of systems, under a title."""
    return {
        name if len(groups) == 1 else f"{name}, group {number} of {len(groups)}": group
        for name, groups in ranking.dimensions.items()
        for number, group in enumerate(groups, 1)
    }


def ranking_grid(title: str, group: Group) -> Grid:
    places = {item.system: str(place) for place, item in enumerate(group.systems, 1)}
    rows = [
        [
            places[item.system],
            item.system,
            f"{item.strength:+.2f}",
            "{:+.2f} to {:+.2f}".format(*item.interval) if item.interval else "needs two clusters",
            str(item.votes),
            ", ".join(places[other] for other in item.not_apart_from),
        ]
        for item in group.systems
    ]
    header = ["", "System", "Strength", "95% interval", "Votes", "Not apart from"]
    return Grid(f"{title}: {counted(group.clusters, 'cluster')}", header, rows, text_columns=2)
