"""Lines: what is said and by whom, from a table and from folders of audio that are matched by name."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from sc_ray.data.items import AUDIO_FILE, audio_among
from sc_ray.data.pairs import parse_split
from sc_ray.data.tables import TableError, blank_problems, locator, read_table, row_problems
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location
from sc_ray.runtime.text import read_text

REFERENCES = ("reference", "target_reference")
COLUMNS = (
    *REFERENCES,
    *("source_text", "target_text", "source_language", "target_language", "speaker", "group_id", "split"),
)
_NAMES = {
    "line_id": ("line_id", "line", "id", "file", "filename", "file_name", "audio", "path", "utterance_id"),
    "target_text": ("target_text", "text", "transcript", "sentence"),
    "target_language": ("target_language", "language"),
    "speaker": ("speaker", "speaker_id"),
}


def name_key(name: str) -> str:
    """Names match whatever their letter case, audio format, or way of writing accents and folders."""
    name = name.replace("\\", "/")
    return unicodedata.normalize(
        "NFC", match[1] if (match := AUDIO_FILE.fullmatch(name)) else name
    ).casefold()


def read_lines(path: Location) -> pd.DataFrame:
    """`line_id` and all of `COLUMNS`, by each line's `name_key`."""
    table = read_table(path, keys=_NAMES["line_id"])
    given = {ours: next((name for name in names if name in table), None) for ours, names in _NAMES.items()}
    if not given["line_id"]:
        raise UserError(f"{path} has no column 'line_id'. Add one, with the name of each line's file.")
    table = table.assign(**{ours: table[theirs] for ours, theirs in given.items() if theirs})
    table = table.reindex(columns=["line_id", *COLUMNS], fill_value="")
    table["split"], problems = parse_split(table, path)
    keys = table.line_id.map(name_key)
    problems += blank_problems(path, table, ["line_id"])
    problems += row_problems(path, table[keys.duplicated()], "line {line_id!r} is there twice. Keep one.")
    if problems:
        raise TableError(problems)
    return table.assign(**{name: table[name].map(locator(path)) for name in REFERENCES}).set_axis(keys.array)


def endings(key: str) -> Iterator[str]:
    """The path, and then without more and more of its first folders."""
    parts = key.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def described(keys: pd.Index, lines: pd.DataFrame) -> pd.DataFrame:
    """Each key's row of `lines`: that whose name ends the key, or else the only one that the key ends."""
    names, longer = set(lines.index), defaultdict(list)
    for name in names:
        for ending in endings(name):
            longer[ending].append(name)

    def row(key: str) -> str | None:
        return next(
            filter(names.__contains__, endings(key)), longer[key][0] if len(longer[key]) == 1 else None
        )

    return lines.reindex(list(map(row, keys))).set_axis(keys).fillna("")


def audio_in(folder: Location) -> pd.DataFrame:
    """Each file's `line_id`, `audio`, and any `text_file` beside it, by its `name_key`."""
    if not storage.is_folder(folder):
        raise UserError(f"{folder} is not a folder.")
    root, names = storage.absolute(folder), storage.files_in(folder)
    files = audio_among(names, folder)
    notes = {name[:-4]: f"{root}/{name}" for name in names if name.lower().endswith(".txt")}
    rows = [(file[1], f"{root}/{file[0]}", notes.get(file[1], "")) for file in files]
    table = pd.DataFrame(rows, [name_key(file[0]) for file in files], ["line_id", "audio", "text_file"])
    if len(twice := table[table.index.duplicated()]):
        raise UserError(f"{twice.audio.iloc[0]} is there in another format or letter case too. Keep one.")
    return table


def text_in(path: str) -> str:
    return path and " ".join(read_text(path).split())


def system_names(folders: Sequence[tuple[str, str]]) -> list[str]:
    """A folder without a name gets the last part of its path that tells it from the others."""
    paths = [storage.absolute(folder).split("/") for _, folder in folders]
    ends = (ends for ends in zip(*map(reversed, paths), strict=False) if len(set(ends)) == len(paths))
    names = [
        given or own for (given, _), own in zip(folders, next(ends, [p[-1] for p in paths]), strict=True)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"Two folders are named {repeated[0]!r}. Name each, as in new=FOLDER.")
    return names
