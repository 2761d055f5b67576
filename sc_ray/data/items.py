"""The items table: single recordings, which raters score."""

import pandas as pd

from sc_ray.data.tables import BLANKS, TableError, column_name, read_table, require_columns, row_problems
from sc_ray.runtime.storage import Location

_NO_DEFECT = (*BLANKS, "clean", "natural")


def read_items(path: Location) -> pd.DataFrame:
    """It always has `defect` and `source_id`, which are blank for a natural recording."""
    table = read_table(path, key="item_id")
    require_columns(table, ["item_id"], path)
    table = table.assign(**{name: table.get(name, "") for name in ("defect", "source_id")})
    defects = table.defect.mask(table.defect.str.lower().isin(_NO_DEFECT), "").map(column_name)
    table = table.assign(defect=defects, source_id=table.source_id.mask(defects == "", ""))
    problems = row_problems(path, table[table.item_id == ""], "item_id is blank. Fill it in.")
    problems += row_problems(
        path, table[table.item_id.duplicated()], "item {item_id!r} is there already. Keep one of the rows."
    )
    problems += row_problems(
        path,
        table[table.source_id.isin(table.item_id[defects != ""]) & (table.source_id != "")],
        "source_id {source_id!r} has a defect itself. Name the clean recording.",
    )
    if problems:
        raise TableError(problems)
    return table
