"""Results as text on standard output."""

import sys
from typing import TYPE_CHECKING

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from sc_ray.evaluation.evaluate import Evaluation
from sc_ray.evaluation.ranking import Ranking
from sc_ray.judges.judge import Judgment
from sc_ray.reports import evaluation, stages, words
from sc_ray.reports.grid import Grid, decimal
from sc_ray.reports.report import Report

if TYPE_CHECKING:
    from sc_ray.evaluation.audit.audit import Audit
    from sc_ray.recipe.preview import Preview
    from sc_ray.reports.monitor import Monitoring


def print_grid(grid: Grid) -> None:
    columns = (
        Column(name, justify="left" if number < grid.text_columns else "right", overflow="fold")
        for number, name in enumerate(grid.header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in grid.rows:
        table.add_row(*row)
    print(f"\n{grid.title}")
    width = None if sys.stdout.isatty() else 200  # A log has no edge to fold words at.
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_report(report: Report | None, out: str) -> None:
    if report is None:
        print(f"The stage is in {out}. Run without --only to bring judge/ and the report up to date.")
        return
    for grid in [*stages.judge_grids(report), *stages.labeler_grids(report)]:
        print_grid(grid)
    print(f"\n{words.verdict(report)}", *words.run_findings(report), *report.notes, sep="\n")
    print(f"Judge: {out}/judge\nReport: {out}/report.html")


def print_preview(preview: "Preview") -> None:
    rows = [
        [
            each.name,
            each.placement,
            ", ".join(f"{name} {size:.0f}" for name, size in (each.gigabytes or {}).items()),
        ]
        for each in preview.stages
    ]
    title = f"Pairs: {', '.join(f'{count} {split}' for split, count in preview.pairs.items())}"
    print_grid(Grid(title, ["Stage", "Placement", "GB on a GPU, estimated"], rows, text_columns=3))
    if preview.serving_gigabytes:
        print(
            f"\nServing the trained judge with full batches takes about {preview.serving_gigabytes:.0f} GB."
        )


def print_evaluation(result: Evaluation) -> None:
    splits = f" of {' and '.join(result.splits)}" if result.splits else ""
    title = f"{result.pairs} pairs{splits} with a majority, in {evaluation.clusters_phrase(result)}"
    sure = next(iter(result.confidence), None)
    grids = [
        evaluation.agreement_grid(title, {"judge": result}),
        *evaluation.seeds_grids(result),
        *evaluation.reference_grids(result),
        *evaluation.ties_grids(result),
        *evaluation.slice_grids(result),
        *(evaluation.coverage_grid(name, item) for name, item in result.confidence.items() if name == sure),
        *evaluation.probe_grids(result),
        *evaluation.rationale_grids({"judge": result}),
        *evaluation.correlation_grids(result),
    ]
    lines = [words.closeness("The judge", result, "pairs"), *words.findings(result), *words.explained(result)]
    if result.against and (overlap := result.error_overlap):
        grids.append(evaluation.differences_grid("Minus the other judge", result.against))
        lines += [
            words.compared("This judge", result.against, "the other"),
            f"In their first run and order they share {overlap.both} errors. "
            f"{overlap.only_this} are only this judge's, and "
            f"{overlap.only_other} only the other's (Jaccard {decimal(overlap.jaccard)}).",
        ]
    if result.against_unanswered:
        lines.append(f"The other judge has no answer for {result.against_unanswered} verdicts.")
    if result.voted_pairs_left_out and not result.splits:
        lines.append(f"{result.voted_pairs_left_out} voted pairs have no prediction and are left out.")
    for grid in grids:
        print_grid(grid)
    print("\nBrackets hold 95% intervals.", "", *lines, *result.notes, sep="\n")


def print_ranking(ranking: Ranking) -> None:
    for title, group in evaluation.named_groups(ranking).items():
        print_grid(evaluation.ranking_grid(title, group))
    print("", *words.winners(ranking), *ranking.notes, sep="\n")


def print_audit(result: "Audit", out: str | None) -> None:
    from sc_ray.reports import audit, audit_words  # They load SciPy, which would slow the other commands.

    natural = result.dimensions
    grids = (
        [audit.rank_grid(natural), *audit.level_grids(natural), *audit.rule_grids(result)] if natural else []
    )
    grids += [*audit.part_grids(result), *audit.recall_grids(result), *audit.change_grids(result)]
    for grid in [*grids, *[audit.verdict_grid("Natural recordings", natural)] * bool(natural)]:
        print_grid(grid)
    print(
        "\nBrackets hold 95% intervals.",
        "",
        audit_words.headline(result),
        *audit_words.findings(result),
        sep="\n",
    )
    if out:
        print(f"Report: {out}")


def print_monitoring(result: "Monitoring", out: str) -> None:
    from sc_ray.reports.monitor import headline, monitor_grids

    for grid in monitor_grids(result):
        print_grid(grid)
    print("\nBrackets hold 95% intervals.", "", headline(result), *result.notes, sep="\n")
    print(f"Report: {out}/report.html\nFor people to hear: {out}/spot-check.csv")


def print_judgment(judgment: Judgment) -> None:
    for name, item in judgment.verdicts.items():
        flags = ", undecided" * item.undecided + ", unlike the calibration pairs" * item.unfamiliar
        odds = f"A {item.p_a:.0%}, Tie {item.p_tie:.0%}, B {item.p_b:.0%}"
        print(f"{name}: {item.verdict}{flags} ({odds})\n  {item.rationale}".rstrip())


def print_batch(verb: str, table: pd.DataFrame, out: str) -> None:
    """Count the pairs or recordings that have an error. If all of them do, the command fails."""
    key, noun = ("pair_id", "pairs") if "pair_id" in table else ("item_id", "recordings")
    errors = table.groupby(key, sort=False).error.max()
    failed = errors[errors != ""]
    print(f"{verb} {len(errors) - len(failed)} of {len(errors)} {noun}: {out}")
    if key == "item_id" and len(flagged := table[table["flags"] != ""].drop_duplicates(key)):
        first = flagged.iloc[0]
        print(f"The signal check flags {len(flagged)}. The first, {first.item_id}: {first['flags']}")
    if len(failed):
        print(f"{len(failed)} have an error. The first, {failed.index[0]}: {failed.iloc[0]}")
    if len(failed) == len(errors):
        sys.exit(1)
