"""One judge's votes, to be scored: perhaps in both presentation orders, perhaps from several seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sc_ray.data.layout import OUR_TABLES, VotesLayout
from sc_ray.data.numbers import parse_numbers
from sc_ray.data.tables import TableError, row_problems
from sc_ray.data.votes import COLUMNS, read_votes
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

Files = Location | Sequence[Location]

PROBABILITIES = ["p_a", "p_tie", "p_b"]
SWAPPED = "-swapped"
"""Ends the name of a rater that heard B first. Its verdicts still name A and B as the pairs table does."""


def read_predictions(
    paths: Files, swapped: Files = (), layout: VotesLayout = OUR_TABLES.predictions
) -> pd.DataFrame:
    """The files' rows, each with its `file`, its `run` and whether it was `swapped`.

    Each file holds a run, in either order or both. The files of `swapped` hold the other order, in turn.
    """
    tables = [_read(path, layout) for path in listed(paths)]
    if not tables:
        raise UserError("Give a table of predictions.")
    raters = [rows for table in tables for _, rows in table.groupby("rater")]
    if not swapped:  # Sorting puts each rater and its other order in the same place.
        raters.sort(key=lambda rows: rows.rater.iloc[0].removesuffix(SWAPPED))
    given = [rows for rows in raters if not rows.swapped.any()]
    other = [rows for rows in raters if rows.swapped.any()]
    for path in listed(swapped):
        other += [rows.assign(swapped=True) for _, rows in _read(path, layout).groupby("rater")]
    if given and other and len(given) != len(other):
        raise UserError(
            f"There are {len(given)} runs with A first and {len(other)} with B first. Give as many of each."
        )
    return pd.concat(rows.assign(run=run) for order in (given, other) for run, rows in enumerate(order))


def listed(files: Files) -> Sequence[Location]:
    return [files] if isinstance(files, str) or not isinstance(files, Sequence) else files


def _read(path: Location, layout: VotesLayout) -> pd.DataFrame:
    table = read_votes(path, by_judge=True, layout=layout)
    if len(raters := table.rater.str.removesuffix(SWAPPED).unique()) > 1:
        names = ", ".join(map(repr, raters[:5]))
        raise UserError(f"{path} holds the votes of several raters ({names}). Give one judge's predictions.")
    problems = []
    for column in PROBABILITIES:
        numbers, wrong = parse_numbers(table, column, path) if column in table else (np.nan, [])
        table[column] = numbers
        outside = table[(table[column] < 0) | (table[column] > 1 + 1e-6)]
        problems += wrong + row_problems(path, outside, f"{column} is {{{column}}}. Give a fraction of 1.")
    if problems:
        raise TableError(problems)
    table = table.reindex(columns=[*COLUMNS, *PROBABILITIES, "rationale"], fill_value="")
    return table.assign(file=str(path), swapped=table.rater.str.endswith(SWAPPED))
