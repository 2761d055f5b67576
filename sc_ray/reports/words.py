"""Findings in plain words. A difference is stated as one only if its interval excludes 0."""

from sc_ray.evaluation.agreement import Agreement
from sc_ray.evaluation.evaluate import Evaluation
from sc_ray.evaluation.intervals import Difference
from sc_ray.evaluation.ranking import Ranking
from sc_ray.reports.evaluation import SHORTCUTS, clusters_phrase, has_panel
from sc_ray.reports.grid import percent
from sc_ray.reports.report import Report
from sc_ray.rubric.rubric import OVERALL

_FEW_CLUSTERS = 10
_USEFUL_AUC = 0.6


def verdict(report: Report) -> str:
    best = report.judges[report.best]
    subject = f"The {report.best} judge" + ", which did best on dev," * (len(report.judges) > 1)
    return closeness(subject, best.test or best.dev, "test pairs" if best.test else "dev pairs")


def run_findings(report: Report) -> list[str]:
    test = report.judges[report.best].test
    lines = [*findings(test), *test.notes] if test else []
    for name, figures in report.judges.items():
        if figures.test and figures.test.against:
            lines.append(compared(f"The {name} judge", figures.test.against, f"the {report.best} judge"))
    for rater, ranking in report.rankings.items():
        lines.append(winners(ranking, f"By the {rater}, on")[0])
    return lines


def closeness(subject: str, figures: Agreement, pairs: str) -> str:
    if figures.overall_accuracy is None:
        score = f"has a macro-F1 of {percent(figures.dimension_macro_f1)} on {figures.pairs}"
        human = f"; one listener has {percent(figures.human.dimension_macro_f1)}"
    else:
        rate = f"{percent(figures.overall_accuracy)} of {figures.overall_pairs}"
        score = f"picks the same recording as the listeners' majority in {rate}"
        human = f"; one listener does in {percent(figures.human.overall_accuracy)}"
    return f"{subject} {score} {pairs}{human * has_panel(figures)}."


def findings(result: Evaluation) -> list[str]:
    """What a reader should know before relying on the judge."""
    lines = []
    if has_panel(result):
        lines.append(compared("It", result.against_human, "one listener"))
    else:
        lines.append("Each pair has one vote, so there is no human reference.")
    if result.clusters < _FEW_CLUSTERS:
        effect = "the intervals are wide" if result.clusters > 1 else "there are no intervals"
        lines.append(f"With only {clusters_phrase(result)}, {effect}.")
    if result.unanswered:
        lines.append(f"Verdicts that are missing or are errors, and count as wrong: {result.unanswered}.")
    if (sure := result.confidence.get(OVERALL)) and (sure.auc or 0) >= _USEFUL_AUC:
        cut = min(sure.coverage, key=lambda cut: abs(cut.coverage - 0.5))
        lines.append(
            f"On the {cut.coverage:.0%} of pairs where its confidence is at least {cut.threshold:.3f}, it is "
            f"right in {percent(cut.accuracy)}. The rest could go to people."
        )
    elif sure and sure.auc is not None:
        lines.append(f"Its confidence says little about which verdicts are right (AUC {sure.auc:.2f}).")
    if result.orders and result.orders.consistency < 1:
        lines.append(
            f"{percent(1 - result.orders.consistency)} of its verdicts change with the order, or lack one."
        )
    lines += [
        f"It picks {SHORTCUTS[name]} {'more' if item.difference > 0 else 'less'} often than listeners do: "
        f"{percent(item.judge)} against {percent(item.listeners)}."
        for name, item in result.shortcuts.items()
        if item.is_shown
    ]
    return lines


def compared(subject: str, differences: dict[str, Difference], other: str) -> str:
    key = next(iter(differences))
    item, figure = differences[key], "Overall accuracy" if key == "overall_accuracy" else "macro-F1"
    if not item.is_shown:
        return f"{subject} cannot be told apart from {other} in {figure} with these votes."
    side = "ahead of" if item.difference > 0 else "behind"
    gap = f"{100 * abs(item.difference):.1f} points"
    return f"{subject} is {gap} {side} {other} in {figure}, more than chance explains."


def explained(result: Evaluation) -> list[str]:
    if not (fit := result.listeners.dimensions_explain_overall):
        return []
    return [
        f"Listeners' votes on the dimensions predict their Overall majority in {percent(fit.accuracy)} of "
        f"{fit.pairs} pairs (log loss {fit.log_loss:.3f}, Brier {fit.brier:.3f})."
    ]


def winners(ranking: Ranking, opening: str = "On") -> list[str]:
    lines = []
    for name, groups in ranking.dimensions.items():
        best = groups[0].systems[0]
        if len(groups) > 1:
            sets = "; ".join(", ".join(item.system for item in group.systems) for group in groups)
            lines.append(f"{opening} {name}, no comparison connects these groups, so none wins: {sets}.")
        elif best.not_apart_from:
            close = best.not_apart_from
            rivals = ", ".join(close) if len(close) <= 3 else f"{len(close)} other systems"
            lines.append(f"{opening} {name}, {best.system} leads but cannot be told apart from {rivals}.")
        else:
            lines.append(f"{opening} {name}, {best.system} beats every other system that has votes.")
    return lines
