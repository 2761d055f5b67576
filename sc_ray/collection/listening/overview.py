"""What the organiser reads, in the terminal and on their page."""

from sc_ray.collection.listening.outcome import Outcome, SignTest
from sc_ray.reports.grid import Grid, percent
from sc_ray.reports.templating import render

_NOUNS = {"pairs": "pairs", "scores": "recordings", "rationales": "comparisons"}
_SIGNIFICANT = 0.05


def overview_lines(outcome: Outcome) -> list[str]:
    lines = [
        f"{outcome.complete} of {outcome.tasks} {_NOUNS[outcome.kind]} have all their answers, "
        f"and {outcome.unanswered} have none."
    ]
    tests = outcome.preferences.get("wrong", {})
    for criterion, test in tests.items():
        if test.p < _SIGNIFICANT / len(tests):
            lines.append(
                f"Persuasive and wrong: raters prefer {outcome.judges[test.second > test.first]} on "
                f"{criterion} (p = {test.p:.2g}) also where both judges pick the wrong recording."
            )
    return lines


def overview_grids(outcome: Outcome) -> list[Grid]:
    columns = {
        "Within 1 of others" if outcome.kind == "scores" else "Agrees with others": "agreement",
        "On Overall": "overall_agreement",
        "On anchors": "anchor_agreement",
        "Picks the first": "picks_first",
    }
    columns = {
        name: key
        for name, key in columns.items()
        if any(getattr(r, key) is not None for r in outcome.raters.values())
    }
    rows = [
        [name, f"{each.done} of {each.given}", "-" if each.seconds is None else f"{each.seconds:.0f}"]
        + [percent(getattr(each, key)) for key in columns.values()]
        for name, each in outcome.raters.items()
    ]
    grids = [Grid("Raters", ["Rater", "Done", "Median seconds", *columns], rows)]
    if outcome.preferences:
        criteria = list(next(iter(outcome.preferences.values())))
        rows = [[name, *map(_cell, tests.values())] for name, tests in outcome.preferences.items()]
        alike = [percent(outcome.repeat_agreement.get(name)) for name in criteria]
        title = "{} better / {} better / no difference, with the exact sign test".format(*outcome.judges)
        grids.append(
            Grid(title, ["Verdicts", *criteria], [*rows, [f"{outcome.repeats} repeats agree", *alike]])
        )
    return grids


def _cell(test: SignTest) -> str:
    return f"{test.first}/{test.second}/{test.no_difference} p={test.p:.3f}".replace("=0.000", "<0.001")


def overview_page(outcome: Outcome, links: list[str]) -> bytes:
    return render("listening.html", lines=overview_lines(outcome), grids=overview_grids(outcome), links=links)
