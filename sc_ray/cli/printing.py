"""Results as text on standard output."""

import sys

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Column, Table

from sc_ray.evaluation.evaluate import Evaluation
from sc_ray.judges.judge import Judgment
from sc_ray.reports import grids
from sc_ray.reports.report import Report


def print_grid(grid: grids.Grid) -> None:
    columns = (
        Column(name, justify="left" if number < grid.text_columns else "right", overflow="fold")
        for number, name in enumerate(grid.header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in grid.rows:
        table.add_row(*row)
    print(f"\n{grid.title}")
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_report(report: Report | None, out: str) -> None:
    if report is None:
        print(f"The stage is in {out}. Run without --only to bring judge/ and the report up to date.")
        return
    for grid in grids.judge_grids(report):
        print_grid(grid)
    print(f"\n{grids.verdict(report)}", *report.notes, sep="\n")
    print(f"Judge: {out}/judge\nReport: {out}/report.html")


def print_evaluation(result: Evaluation) -> None:
    splits = f" of {' and '.join(result.splits)}" if result.splits else ""
    print_grid(grids.agreement_grid(f"{result.pairs} pairs{splits}", {"judge": result}))
    if result.against:
        print_grid(
            grids.differences_grid(f"Minus the other judge, {result.clusters} clusters", result.against)
        )
    if result.against_unanswered:
        print(
            f"\nThe other judge has no answer for {result.against_unanswered} verdicts. They count as wrong."
        )
    if result.voted_pairs_left_out and not result.splits:
        print(f"\n{result.voted_pairs_left_out} voted pairs have no prediction and are left out.")


def print_judgment(judgment: Judgment) -> None:
    for name, item in judgment.verdicts.items():
        flags = ", undecided" * item.undecided + ", unlike the calibration pairs" * item.unfamiliar
        odds = f"A {item.p_a:.0%}, Tie {item.p_tie:.0%}, B {item.p_b:.0%}"
        print(f"{name}: {item.verdict}{flags} ({odds})\n  {item.rationale}")


def print_batch(verb: str, table: pd.DataFrame, out: str) -> None:
    """Count the pairs that have an error. If all of them do, the command fails."""
    errors = table.drop_duplicates("pair_id").set_index("pair_id").error
    failed = errors[errors != ""]
    print(f"{verb} {len(errors) - len(failed)} of {len(errors)} pairs: {out}")
    if len(failed):
        print(f"{len(failed)} have an error. The first, {failed.index[0]}: {failed.iloc[0]}")
    if len(failed) == len(errors):
        sys.exit(1)
