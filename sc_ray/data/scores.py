"""The scores table, in our layout or with a column for each rater, and telling people from judges."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from sc_ray.data.numbers import parse_numbers
from sc_ray.data.tables import (
    TableError,
    blank_problems,
    each_value,
    has_error,
    is_among,
    read_table,
    require_columns,
    row_problems,
)
from sc_ray.rubric.rubric import dimension_name
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location
from sc_ray.runtime.words import first_few

IDS = ("item_id", "session_id")
CELL = ["item_id", "dimension"]
_WIDE_RATER = re.compile(r"r\d+|lalm")
_JUDGE_NAME = r"(?i)lalm$|gemini:|openai:"


def read_scores(
    paths: Sequence[Location], texts: Collection[str] = (), numbers: Collection[str] = ()
) -> pd.DataFrame:
    """All files' rows, each with its `file`, `row`, `run`, `config`, `by_judge` and `failed`.

    A score is NaN where it is blank, not applicable or an error. `texts` and `numbers` name more columns.
    """
    tables, problems = zip(
        *(parse_scores(path, texts, numbers) for path in dict.fromkeys(map(str, paths))), strict=True
    )
    if any(problems):
        raise TableError([problem for each in problems for problem in each])
    table = pd.concat(tables, ignore_index=True)
    configs = table[table.config != ""].groupby("item_id").config.nunique()
    if (configs > 1).any():  # Sessions are numbered within each config.
        table["item_id"] = (table.config + "/").where(table.config != "", "") + table.item_id
    return table


def parse_scores(
    path: str, texts: Collection[str] = (), numbers: Collection[str] = ()
) -> tuple[pd.DataFrame, list[str]]:
    """One file's table and its problems."""
    table = read_table(path, keys=IDS)
    is_wide = "session_id" in table and "rater" not in table
    raters = [name for name in table.columns if _WIDE_RATER.fullmatch(name)] if is_wide else []
    if is_wide and not raters:
        raise UserError(f"{path} has no column 'rater', and none named R1, R2, ... or lalm. Add one.")
    ids = ["session_id", "dimension"] if is_wide else ["item_id", "rater", "dimension"]
    require_columns(table, [*ids, *(raters or ["score"])], path)
    problems = blank_problems(path, table, ids)
    cells = pd.DataFrame(
        {
            "item_id": table[ids[0]],
            "dimension": each_value(table.dimension, dimension_name),
            "config": table.get("config", "") if is_wide else "",
            "failed": has_error(table),
            **{name: table.get(name, "") for name in ("run", *texts, *numbers)},
        }
    )
    for name in numbers:
        cells[name], wrong = parse_numbers(cells, name, path)
        problems += wrong
    parts = []
    for column in raters or ["score"]:
        given = table[column].mask(cells.failed | table[column].str.fullmatch("(?i)not[ _]applicable"), "")
        scores, wrong = parse_numbers(given.to_frame(), column, path)
        parts.append(cells.assign(rater=column if is_wide else table.rater, score=scores))
        problems += wrong
    scores = pd.concat(parts)
    problems += row_problems(
        path,
        scores[scores.duplicated([*CELL, "rater", "config", "run"])],
        "rater {rater!r} has already scored {dimension} for {item_id!r}. Keep one, or add a 'run' column.",
    )
    is_judges_file = "error" in table and scores.rater.nunique() == 1
    by_judge = scores.rater.str.match(_JUDGE_NAME) | is_judges_file
    return scores.assign(file=path, by_judge=by_judge).reset_index(names="row"), problems


@dataclass(frozen=True)
class Scorer:
    """One judge's rows. `scores` is its first run, and `repeats` has the later scores of the same cells."""

    name: str
    scores: pd.DataFrame
    repeats: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, name: str) -> "Scorer":
        rows = table[table.rater == name]
        rows = rows.assign(repeat=rows.groupby(CELL).cumcount())
        return cls(name, rows[rows.repeat == 0], rows[rows.repeat > 0])


def require_items(scores: pd.DataFrame, items: pd.DataFrame, path: Location) -> None:
    if len(missing := scores[~is_among(scores.item_id, items.item_id)]):
        first = missing.iloc[0]
        raise UserError(
            f"{first.file}, row {first.row}: item {first.item_id!r} is not in {path}. Add it there."
        )


def rater_named(table: pd.DataFrame, name: str) -> str:
    raters = list(table.rater.unique())
    matches = [name] if name in raters else [each for each in raters if each.lower() == name.lower()]
    if len(matches) != 1:
        listed = first_few(raters, 12)
        raise UserError(
            f"No rater in {', '.join(table.file.unique())} is named {name!r}. They are: {listed}."
        )
    return matches[0]


def people_in(table: pd.DataFrame, judge: str, names: Sequence[str]) -> pd.DataFrame:
    """The scores of those `names`, or else of everyone who is not known to be a judge."""
    is_person = table.rater.isin([rater_named(table, name) for name in names]) if names else ~table.by_judge
    rows = table[is_person & (table.rater != judge) & table.score.notna()]
    rows = rows.drop_duplicates([*CELL, "rater", "score"])  # Each model's file may repeat the people.
    if len(again := rows[rows.duplicated([*CELL, "rater"])]):
        first = again.iloc[0]
        raise UserError(
            f"{first.file}, row {first.row}: {first.rater!r} has another score on {first.dimension} for "
            f"{first.item_id!r}. Keep one of the two."
        )
    return rows
