"""The votes table, whether people or a judge cast the votes."""

import pandas as pd

from sc_ray.data import speechcritic
from sc_ray.data.layout import OUR_TABLES, VotesLayout
from sc_ray.data.tables import (
    TableError,
    blank_problems,
    each_value,
    has_error,
    require_columns,
    row_problems,
)
from sc_ray.rubric.rubric import OVERALL, dimension_name
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError

COLUMNS = ("pair_id", "rater", "dimension", "verdict")


def parse_votes(
    path: storage.Location, by_judge: bool, layout: VotesLayout
) -> tuple[pd.DataFrame, list[str]]:
    """The table and its problems. A blank verdict is no answer.

    A judge's Tie on Overall is a wrong answer to be counted; a listener's is a fault in the table.
    """
    table = layout.read(path, speechcritic.vote_rows)
    require_columns(table, COLUMNS, path)
    table["dimension"] = each_value(table.dimension, dimension_name)
    problems = blank_problems(path, table, ("pair_id", "rater", "dimension"))
    if by_judge:
        table["verdict"] = table.verdict.mask(has_error(table), "")
    verdict = layout.verdicts_in(table.verdict)
    problems += row_problems(
        path,
        table[verdict.isna()],
        "verdict is {verdict!r} on {dimension}. Use A, Tie or B, or map it in the config.",
    )
    if not by_judge:
        problems += row_problems(
            path,
            table[(table.dimension == OVERALL) & (verdict == "Tie")],
            "overall is {verdict!r}, but Overall has no Tie. Choose A or B, or leave it blank.",
        )
    problems += row_problems(
        path,
        table[table.duplicated(["pair_id", "rater", "dimension"])],
        "rater {rater!r} has already voted on {dimension} for pair {pair_id!r}. Keep one of the votes.",
    )
    return table.assign(verdict=verdict.fillna("")), problems


def read_votes(
    path: storage.Location, by_judge: bool = False, layout: VotesLayout = OUR_TABLES.votes
) -> pd.DataFrame:
    """Rows without a verdict are kept only for a judge, whose row with an `error` is one of them."""
    table, problems = parse_votes(path, by_judge, layout)
    if problems:
        raise TableError(problems)
    if by_judge:
        return table
    if (table.verdict == "").all():
        raise UserError(f"Every verdict in {path} is blank. Give the table that holds the votes.")
    return table[table.verdict != ""]
