"""One judge's votes, to be scored: perhaps in both presentation orders, perhaps from several seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sc_ray.data.layout import OUR_TABLES, VotesLayout
from sc_ray.data.tables import TableError, parse_numbers, row_problems
from sc_ray.data.votes import COLUMNS, read_votes
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

PROBABILITIES = ["p_a", "p_tie", "p_b"]
SWAPPED = "-swapped"
"""Ends the name of a rater that heard B first. Its verdicts still name A and B as the pairs table does."""


def read_predictions(
    paths: Location | Sequence[Location],
    swapped: Sequence[Location] = (),
    layout: VotesLayout = OUR_TABLES.predictions,
) -> pd.DataFrame:
    """The files' rows, each with its `file`, its `run` and whether it was `swapped`.

    Each file is a run, unless it is the other order of the file before it. A row with an `error` has no
    verdict.
    """
    runs: list[pd.DataFrame] = []
    for path in [paths] if isinstance(paths, str) or not isinstance(paths, Sequence) else paths:
        table = _read(path, layout)
        if (
            runs
            and _are_two_orders({*runs[-1].rater.unique(), *table.rater.unique()})
            and (runs[-1].rater.nunique() == table.rater.nunique() == 1)
        ):
            table = pd.concat([runs.pop(), table])
        runs.append(table)
    if not runs:
        raise UserError("Give a table of predictions.")
    runs = [table.assign(swapped=_is_swapped(table)) for table in runs]
    if swapped:
        if len(swapped) != len(runs) or any(table.swapped.any() for table in runs):
            raise UserError("Give one --swapped file for each file of predictions, each with one rater.")
        others = [_read(path, layout, one_order=True).assign(swapped=True) for path in swapped]
        runs = [pd.concat(both) for both in zip(runs, others, strict=True)]
    return pd.concat([table.assign(run=number) for number, table in enumerate(runs)])


def _are_two_orders(raters: set[str]) -> bool:
    return len(raters) == 2 and min(raters) + SWAPPED == max(raters)


def _is_swapped(table: pd.DataFrame) -> pd.Series:
    return table.rater != table.rater.min()


def _read(path: Location, layout: VotesLayout, one_order: bool = False) -> pd.DataFrame:
    table = read_votes(path, by_judge=True, layout=layout)
    raters = list(table.rater.unique())
    if len(raters) > 1 and (one_order or not _are_two_orders(set(raters))):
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
    return table.reindex(columns=[*COLUMNS, *PROBABILITIES, "rationale"], fill_value="").assign(
        file=str(path)
    )
