"""The pairs table, and the part of a row that a judge may see."""

import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np
import pandas as pd

from sc_ray.data import speechcritic
from sc_ray.data.audio import Clip
from sc_ray.data.layout import OUR_TABLES, Layout
from sc_ray.data.numbers import parse_numbers
from sc_ray.data.tables import TableError, column_name, locator, require_columns, row_problems
from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError

CANDIDATES = ("candidate_a", "candidate_b")
AUDIO_COLUMNS = ("reference", "target_reference", *CANDIDATES)
TEXT_COLUMNS = ("source_text", "text_a", "text_b", "source_language", "target_language")
SYSTEMS = ["system_a", "system_b"]
_DESCRIPTION = (
    "pair_id",
    *AUDIO_COLUMNS,
    *TEXT_COLUMNS,
    *SYSTEMS,
    "target_text",
    "speaker",
    "group_id",
    "split",
)
SPLITS = ("train", "dev", "test")
_SPLIT_WORDS = {"training": "train", "development": "dev", "val": "dev", "valid": "dev", "validation": "dev"}
_LANGUAGE_NAMES = {"en": ("english", "eng"), "es": ("spanish", "spa"), "ja": ("japanese", "jpn", "jp")}
_OTHER_SIDE = {f"{kind}_{a}": f"{kind}_{b}" for kind in ("candidate", "text") for a, b in ("ab", "ba")}
METRIC = re.compile(r"(metric_.+)_[ab]")

Hints = dict[str, tuple[float, float, float]]
"""Another judge's probabilities of A, Tie and B, by dimension."""


@dataclass(frozen=True)
class Pair:
    """Clips and texts are keyed by column, and hold only what the row gives."""

    pair_id: str
    clips: dict[str, Clip]
    texts: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The user's own numbers for A and B."""
    hints: Hints | None = None

    def language(self, column: str) -> str:
        """A language column's code without its region, or nothing."""
        return _language_code(self.texts.get(column, ""))

    @property
    def languages(self) -> str:
        return _languages(self.texts.get("source_language", ""), self.texts.get("target_language", ""))

    def swapped(self) -> "Pair":
        """The same pair with B presented first."""
        return Pair(
            self.pair_id,
            {_OTHER_SIDE.get(column, column): clip for column, clip in self.clips.items()},
            {_OTHER_SIDE.get(column, column): text for column, text in self.texts.items()},
            {name: (b, a) for name, (a, b) in self.metrics.items()},
            self.hints and {name: (b, tie, a) for name, (a, tie, b) in self.hints.items()},
        )

    def content(self) -> list[object]:
        """All of its row that can affect a verdict, with audio by content and not by name."""
        return [{column: _identity(clip) for column, clip in self.clips.items()}, self.texts, self.metrics]

    def candidates(self) -> frozenset[str]:
        """The two recordings by content, in no order."""
        return frozenset(_identity(self.clips[column]) or self.clips[column].name for column in CANDIDATES)


def _language_code(text: str) -> str:
    name = re.split(r"[-_ (]", text.lower())[0]
    return next((code for code, names in _LANGUAGE_NAMES.items() if name in names), name)


def _languages(source: str, target: str) -> str:
    return " to ".join(filter(None, map(_language_code, (source, target)))) or "unnamed"


def languages_of(table: pd.DataFrame) -> pd.Series:
    """Each row's `Pair.languages`."""
    cells = table.reindex(columns=["source_language", "target_language"], fill_value="")
    return pd.Series(
        list(map(cache(_languages), cells.source_language, cells.target_language)), table.index, str
    )


def texts_of(cells: Mapping[str, str | None]) -> dict[str, str]:
    """A row's texts. `target_text` stands for whichever of `text_a` and `text_b` is not given."""
    given = {name: text.strip() for name, text in cells.items() if text and text.strip()}
    shared = dict.fromkeys(("text_a", "text_b"), given["target_text"]) if "target_text" in given else {}
    return shared | {column: given[column] for column in TEXT_COLUMNS if column in given}


def metric_names(table: pd.DataFrame) -> list[str]:
    """Each `metric_NAME` that has the columns `metric_NAME_a` and `metric_NAME_b`."""
    names = {match[1] for column in table.columns if (match := METRIC.fullmatch(column))}
    return sorted(name for name in names if f"{name}_a" in table and f"{name}_b" in table)


def parse_pairs(
    path: storage.Location, layout: Layout = OUR_TABLES.pairs, needs_audio: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The table, with absolute audio paths, and every problem found without opening the audio."""
    table = layout.read(path, speechcritic.pair_rows)
    if layout.columns:  # An outside benchmark may describe each pair again on the row of every vote.
        described = table.filter([*map(column_name, layout.columns), *_DESCRIPTION])
        table = table[~described.duplicated()]
    metrics = metric_names(table)
    has_audio = bool(set(CANDIDATES) & set(table)) or (needs_audio and not metrics)
    require_columns(table, ["pair_id", *CANDIDATES] if has_audio else ["pair_id"], path)
    blank = table.pair_id == ""
    problems = row_problems(path, table[blank], "pair_id is blank. Give the pair an id.")
    problems += row_problems(
        path, table[table.pair_id.duplicated() & ~blank], "pair_id {pair_id!r} is used twice. Make it unique."
    )
    if "split" in table:
        table["split"], wrong = parse_split(table, path)
        problems += wrong
    for column in (f"{name}_{side}" for name in metrics for side in "ab"):
        table[column], wrong = parse_numbers(table, column, path)
        problems += wrong
    locate = locator(path)
    for column in table.columns.intersection(list(AUDIO_COLUMNS)):
        table[column] = table[column].map(locate)
    return table, problems


def parse_split(table: pd.DataFrame, path: storage.Location) -> tuple[pd.Series, list[str]]:
    split = table.split.str.lower().replace(_SPLIT_WORDS)
    unknown = table[~split.isin([*SPLITS, ""])]
    return split, row_problems(path, unknown, "split is {split!r}. Use train, dev or test.")


def read_pairs(
    path: storage.Location, layout: Layout = OUR_TABLES.pairs, needs_audio: bool = True
) -> pd.DataFrame:
    table, problems = parse_pairs(path, layout, needs_audio)
    if problems:
        raise TableError(problems)
    return table


def relative_to(table: pd.DataFrame, folder: str, columns: Iterable[str] = AUDIO_COLUMNS) -> pd.DataFrame:
    """The table with its audio paths as they must be written in a file in `folder`."""
    rewrite = cache(lambda path: path and storage.relative(path, folder))
    return table.assign(**{name: table[name].map(rewrite) for name in columns if name in table})


def pairs_of(table: pd.DataFrame) -> list[Pair]:
    """Rows that name the same file share one `Clip`, so that it is hashed once."""
    clip_at = cache(lambda path: Clip(path, path))
    metrics = metric_names(table)
    pairs = []
    for row in table.to_dict("records"):
        clips = {column: Clip(column, "") for column in CANDIDATES}
        clips |= {column: clip_at(row[column]) for column in AUDIO_COLUMNS if row.get(column)}
        sides = {name: (row[f"{name}_a"], row[f"{name}_b"]) for name in metrics}
        numbers = {name: values for name, values in sides.items() if np.isfinite(values).all()}
        texts = texts_of({column: row.get(column) for column in (*TEXT_COLUMNS, "target_text")})
        pairs.append(Pair(row["pair_id"], clips, texts, numbers))
    return pairs


def clip_paths(table: pd.DataFrame, columns: Sequence[str] = AUDIO_COLUMNS) -> list[str]:
    return sorted(set(table.filter(columns).to_numpy().ravel()) - {""})


def contents_of(paths: Iterable[str]) -> dict[str, str | None]:
    """Each file's digest, or None if it cannot be read."""
    distinct = list(dict.fromkeys(paths))
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(distinct, pool.map(_identity, map(Clip, distinct, distinct)), strict=True))


def with_copies_merged(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one path for all files that have the same content."""
    columns = [column for column in AUDIO_COLUMNS if column in table]
    first: dict[str, str] = {}
    contents = contents_of(clip_paths(table))
    merged = {path: first.setdefault(content or path, path) for path, content in contents.items()}
    return table.assign(**{column: table[column].map(merged | {"": ""}) for column in columns})


class HasClips(Protocol):
    @property
    def clips(self) -> Mapping[str, Clip]: ...


def hash_clips(rows: Iterable[HasClips]) -> None:
    """Work out the clips' digests several at a time, which matters on remote storage."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(_identity, {clip for row in rows for clip in row.clips.values()}))


def _identity(clip: Clip) -> str | None:
    try:
        return clip.digest
    except RowError:
        return None  # The row reports it when it is judged.
