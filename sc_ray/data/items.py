"""The items table: single recordings, which raters score."""

import re
from contextlib import suppress

import pandas as pd

from sc_ray.data.pairs import parse_split
from sc_ray.data.tables import (
    BLANKS,
    FORMATS,
    TableError,
    column_name,
    columns_of,
    locator,
    read_table,
    require_columns,
    row_problems,
)
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

AUDIO_COLUMNS = ("audio", "caller_audio")
CHANNELS = {"left": slice(0, 1), "right": slice(1, 2)}
MIXED = "mixed"
_SIDES = {
    "l": "left",
    "r": "right",
    **{name: name for name in (*CHANNELS, MIXED)},
    **dict.fromkeys(BLANKS, ""),
}
_NO_DEFECT = (*BLANKS, "clean", "natural")
AUDIO_FILE = re.compile(r"(?i)(.*)\.(wav|w64|aiff?|caf|flac|mp3|aac|m4a|mp4|og[ga]|opus|webm|mka)")
_ONE_SIDE = r"(?i)^(?P<call>.+)[-_./ ](?:(?P<agent>agent|assistant|bot)|caller|customer|user)$"


def channel_named(text: str | None) -> str:
    """A number is refused, since it could count from 0 or from 1."""
    if (name := str("" if text is None else text).strip().lower()) not in _SIDES:
        raise UserError(f"The agent's channel is {text!r}. Write left, right or mixed.")
    return _SIDES[name]


def parse_items(path: Location) -> tuple[pd.DataFrame, list[str]]:
    """From a table or a folder of audio. `defect` and `source_id` are blank for a natural recording."""
    table, problems = _files_in(path) if storage.is_folder(path) else _rows_of(path), list[str]()
    table = table.assign(**{name: table.get(name, "") for name in ("defect", "source_id", "agent_channel")})
    if "split" in table:
        table["split"], problems = parse_split(table, path)
    channel = table.agent_channel.str.lower().map(_SIDES)
    is_natural = table.defect.str.lower().isin(_NO_DEFECT)
    has_source = ~table.source_id.str.lower().isin(BLANKS) | table.source_id.isin(set(table.item_id) - {""})
    has_source &= table.source_id != table.item_id
    faults = {
        "agent_channel is {agent_channel!r}. Write left, right or mixed.": channel.isna(),
        "item_id is blank. Fill it in.": table.item_id == "",
        "item {item_id!r} is there already. Keep one of the rows.": table.item_id.duplicated(),
        "source_id {source_id!r} makes it a copy, but it has no defect. Name the defect.": has_source
        & is_natural,
        "source_id {source_id!r} has a defect itself. Name the clean recording.": has_source
        & table.source_id.isin(table.item_id[~is_natural]),
    }
    problems += [p for message, rows in faults.items() for p in row_problems(path, table[rows], message)]
    defects = table.defect.mask(is_natural, "").str.normalize("NFKC").map(column_name)
    return table.assign(
        defect=defects, agent_channel=channel.fillna(""), source_id=table.source_id.where(has_source, "")
    ), problems


def read_items(path: Location) -> pd.DataFrame:
    table, problems = parse_items(path)
    if problems:
        raise TableError(problems)
    return table


def holds_items(path: Location) -> bool:
    """Rather than pairs, whose table may be in any layout."""
    with suppress(UserError):
        return storage.is_folder(path) or {"item_id", "audio"} <= columns_of(path, keys=["item_id"])
    return False


def read_recordings(path: Location, agent_channel: str | None = None) -> pd.DataFrame:
    """The items, which must have audio. A row's own `agent_channel` comes first."""
    channel, table = channel_named(agent_channel), read_items(path)
    require_columns(table, ["audio"], path)
    return table.assign(agent_channel=table.agent_channel.replace("", channel))


def _rows_of(path: Location) -> pd.DataFrame:
    if storage.suffix(path) not in FORMATS:
        raise UserError(f"{path} is neither a folder of audio nor a table ({', '.join(FORMATS)}).")
    table, locate = read_table(path, keys=["item_id"]), locator(path)
    require_columns(table, ["item_id"], path)
    return table.assign(**{name: table[name].map(locate) for name in AUDIO_COLUMNS if name in table})


def audio_among(names: list[str], folder: Location) -> list[re.Match[str]]:
    """Of a folder's files. Group 1 of each is its name without the extension."""
    if not (files := [match for name in names if (match := AUDIO_FILE.fullmatch(name))]):
        raise UserError(f"{folder} holds no audio file.")
    return files


def _files_in(folder: Location) -> pd.DataFrame:
    """An item for each audio file, or for two named as the sides of a call. A subfolder is a system."""
    root = storage.absolute(folder)
    files = audio_among(storage.files_in(root), folder)
    table = pd.DataFrame([(file[1], f"{root}/{file[0]}") for file in files], columns=["item_id", "audio"])
    if len(twice := table[table.item_id.duplicated()]):
        raise UserError(f"{twice.audio.iloc[0]} is there in another format too. Keep one of the two.")
    sides = table.item_id.str.extract(_ONE_SIDE)
    is_agent, is_caller = sides.agent.notna(), sides.call.notna() & sides.agent.isna()
    callers = dict(zip(sides.call[is_caller], table.audio[is_caller], strict=True))
    if (is_paired := is_agent & sides.call.isin(callers)).any():
        if len(alone := table[is_caller & ~sides.call.isin(sides.call[is_agent])]):
            raise UserError(
                f"{alone.audio.iloc[0]} has no agent's file beside it. Add that, or move this away."
            )
        table = table.assign(
            item_id=table.item_id.mask(is_paired, sides.call),
            caller_audio=sides.call.where(is_paired).map(callers).fillna(""),
        )[~is_caller]
    systems = table.item_id.str.extract("^([^/]+)/", expand=False).fillna("")
    return table.assign(system=systems).set_axis(range(1, len(table) + 1))
