"""An audit in sentences."""

from collections import Counter
from itertools import groupby

from sc_ray.evaluation.audit.audit import Audit, Audited
from sc_ray.runtime.words import counted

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


def headline(audit: Audit) -> str:
    if not audit.headline:
        return "No dimension has natural recordings that the judge scored on the people's scale."
    counts = Counter(audit.dimensions[name].verdict for name in audit.headline)
    rest = ", ".join(
        f"{verdict} on {count}" for verdict, count in counts.most_common() if verdict != "substitute"
    )
    total = counted(len(audit.headline), "dimension")
    return f"{audit.rater} can replace a rater on {counts['substitute']} of {total}{rest and f'; {rest}'}."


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
