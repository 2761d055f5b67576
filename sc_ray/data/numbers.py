"""Numbers as people and spreadsheets write them."""

import numpy as np
import pandas as pd

from sc_ray.data.tables import BLANKS, row_problems
from sc_ray.runtime.storage import Location

_MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_GROUP_AND_DECIMAL_MARKS = ((",", "."), (".", ","), (" ", ","), (" ", "."))
_ADVICE = {
    False: "Write a number like 0.25, or nothing.",
    True: "It could be thousands or decimals. Write it like 1234, or like 1.2340.",
}


def parse_numbers(table: pd.DataFrame, column: str, path: Location) -> tuple[pd.Series, list[str]]:
    """A column's numbers, with NaN for a blank, and a problem for each cell that is something else."""
    cells = table[column].mask(table[column].str.lower().isin(BLANKS), "")
    is_unsure = pd.Series(False, cells.index)
    if cells.str.contains("[^0-9A-Za-z.+-]").any():
        cells, is_unsure = _plain(cells)
    numbers = pd.to_numeric(cells, errors="coerce").astype(float).mask(is_unsure)
    wrong = pd.DataFrame({"column": column, "cell": table[column], "is_unsure": is_unsure})
    wrong = wrong[(cells != "") & ~np.isfinite(numbers)]
    advised = wrong.assign(advice=wrong.is_unsure.map(_ADVICE))
    return numbers, row_problems(path, advised, "{column} is {cell!r}. {advice}")


def _plain(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """With decimal points and no grouping. Also which could be thousands, going by the other cells."""
    cells = cells.str.normalize("NFKC").str.replace("\u2212", "-")
    may_be_thousands = cells.str.fullmatch(_MAYBE_THOUSANDS)
    for group, decimal in _GROUP_AND_DECIMAL_MARKS:
        is_grouped = cells.str.fullmatch(rf"[+-]?\d{{1,3}}(?:[{group}]\d{{3}})+[{decimal}]\d+")
        cells = cells.mask(is_grouped, cells.str.replace(group, ""))
    has_comma, has_point = (cells.str.contains(mark, regex=False) for mark in ",.")
    uses_commas = (has_comma & ~may_be_thousands).any() and not (has_point & ~may_be_thousands).any()
    return cells.str.replace(",", "."), may_be_thousands & (has_point if uses_commas else has_comma)
