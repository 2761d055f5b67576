"""The items table: single recordings, which raters score."""

import pandas as pd

from sc_ray.data.tables import (
    BLANKS,
    TableError,
    column_name,
    locator,
    read_table,
    require_columns,
    row_problems,
)
from sc_ray.runtime.storage import Location

AUDIO_COLUMNS = ("audio", "caller_audio")
CHANNELS = {"left": slice(0, 1), "right": slice(1, 2)}
_NO_DEFECT = (*BLANKS, "clean", "natural")


def parse_items(path: Location) -> tuple[pd.DataFrame, list[str]]:
    """The table and its problems. `defect` and `source_id` are blank for a natural recording."""
    table = read_table(path, keys=["item_id"])
    require_columns(table, ["item_id"], path)
    table = table.assign(**{name: table.get(name, "") for name in ("defect", "source_id", "agent_channel")})
    locate = locator(path)
    table = table.assign(**{name: table[name].map(locate) for name in AUDIO_COLUMNS if name in table})
    channel = table.agent_channel.str.lower().replace({"l": "left", "r": "right"} | dict.fromkeys(BLANKS, ""))
    is_natural = table.defect.str.lower().isin(_NO_DEFECT)
    has_source = ~table.source_id.str.lower().isin(BLANKS) | table.source_id.isin(set(table.item_id) - {""})
    has_source &= table.source_id != table.item_id
    faults = {
        # A number could count from 0 or from 1.
        "agent_channel is {agent_channel!r}. Write left or right.": ~channel.isin(["", *CHANNELS]),
        "item_id is blank. Fill it in.": table.item_id == "",
        "item {item_id!r} is there already. Keep one of the rows.": table.item_id.duplicated(),
        "source_id {source_id!r} makes it a copy, but it has no defect. Name the defect.": has_source
        & is_natural,
        "source_id {source_id!r} has a defect itself. Name the clean recording.": has_source
        & table.source_id.isin(table.item_id[~is_natural]),
    }
    problems = [p for message, rows in faults.items() for p in row_problems(path, table[rows], message)]
    defects = table.defect.mask(is_natural, "").str.normalize("NFKC").map(column_name)
    return table.assign(
        defect=defects, agent_channel=channel, source_id=table.source_id.where(has_source, "")
    ), problems


def read_items(path: Location) -> pd.DataFrame:
    table, problems = parse_items(path)
    if problems:
        raise TableError(problems)
    return table
