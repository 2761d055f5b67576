"""Reading a table that someone else laid out. Every mapping goes from our name to theirs."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import pandas as pd
from pydantic import ConfigDict, field_validator

from sc_ray.data.tables import (
    BLANKS,
    KEY,
    RowsOf,
    column_name,
    each_value,
    read_cells,
    require_columns,
    tidied,
)
from sc_ray.rubric.rubric import OVERALL, dimension_name
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.progress import note
from sc_ray.runtime.settings import Settings
from sc_ray.runtime.storage import Location

TIE_WORDS = ("tie", "same", "equal", "both", "neither", "no preference", "no difference", "about the same")
_VERDICTS = {
    "a": "A",
    "b": "B",
    **dict.fromkeys(TIE_WORDS, "Tie"),
    **dict.fromkeys(set(BLANKS) - {"none"}, ""),  # "None" could also mean a Tie.
}
# A test's design, and what raters write, may speak of A and B too.
_NEVER_VOTES = re.compile(
    r".*_[ab]|(.*_)?(group|list|set|block|batch|form|order|first|condition|version|system|expected"
    r"|comments?|notes?|feedback|rationale)(_id)?"
)
_MOST_OPTIONS = 7


def _word(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower()


class Layout(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    columns: dict[str, str] = {}
    """A column's name, or a template of several, such as `{line}-{system}.wav`."""

    def read(self, path: Location, rows_of: RowsOf) -> pd.DataFrame:
        return self._arranged(read_cells(path, rows_of, self._sources(KEY)[:1]), path)

    def _arranged(self, cells: pd.DataFrame, path: Location) -> pd.DataFrame:
        table = tidied(cells, path, lambda raw: self._unpack(raw, path))
        require_columns(table, [name for ours in self.columns for name in self._sources(ours)], path)
        return table.assign(**{column_name(ours): self._fill(ours, table) for ours in self.columns})

    def _unpack(self, raw: pd.DataFrame, path: Location) -> pd.DataFrame:
        return raw

    def _parts(self, ours: str) -> list[str]:
        """Plain text and column names in turn."""
        theirs = self.columns.get(ours, ours)
        parts = re.split(r"\{([^{}]+)\}", theirs)
        return parts if len(parts) > 1 else ["", theirs, ""]

    def _sources(self, ours: str) -> list[str]:
        return [column_name(name) for name in self._parts(ours)[1::2]]

    def _fill(self, ours: str, table: pd.DataFrame) -> pd.Series:
        """Blank where any of the template's cells is."""
        sources, (text, *later) = self._sources(ours), self._parts(ours)[::2]
        filled = pd.Series(text, index=table.index, dtype=str)
        for name, after in zip(sources, later, strict=True):
            filled = filled + table[name] + after
        return filled.where((table[sources] != "").all(axis="columns"), "")


class VotesLayout(Layout):
    dimensions: dict[str, str] = {}
    """What their `dimension` column says or, if they have no `verdict` column, the column with the votes."""
    verdicts: dict[Literal["A", "Tie", "B", "none"], tuple[str, ...]] = {}
    """Their words for each verdict, and for no vote."""

    @field_validator("verdicts", mode="before")
    @classmethod
    def _as_lists(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        lists = {ours: words if isinstance(words, list | tuple) else [words] for ours, words in given.items()}
        words = [_word(str(word)) for each in lists.values() for word in each]
        if len(set(words)) < len(words):
            raise ValueError("Each word may stand for one verdict")
        return lists

    def verdicts_in(self, cells: pd.Series) -> pd.Series:
        """A, Tie, B or blank for each cell, and missing where it is none of them."""
        words = _VERDICTS | {
            _word(word): "" if ours == "none" else ours
            for ours, words in self.verdicts.items()
            for word in words
        }
        return each_value(cells, lambda cell: words.get(_word(cell))).astype(str)

    def _arranged(self, cells: pd.DataFrame, path: Location) -> pd.DataFrame:
        table = super()._arranged(cells, path)
        if "verdict" not in table and (wide := self.dimensions or self._voted_columns(cells, table, path)):
            columns = {ours: column_name(theirs) for ours, theirs in wide.items()}
            require_columns(table, columns.values(), path)
            rest = table.drop(columns=list(columns.values()))
            long = [rest.assign(dimension=ours, verdict=table[theirs]) for ours, theirs in columns.items()]
            return pd.concat(long).sort_index(kind="stable")
        if self.dimensions and "dimension" in table:
            ours = {dimension_name(theirs): name for name, theirs in self.dimensions.items()}
            found = {name: dimension_name(name) for name in table.dimension.unique()}
            if absent := sorted(set(ours) - set(found.values())):
                raise UserError(f"{path} has no dimension {absent[0]!r}. It has: {', '.join(found)}.")
            table["dimension"] = table.dimension.map(
                {name: ours.get(key, name) for name, key in found.items()}
            )
        return table

    def _voted_columns(self, cells: pd.DataFrame, table: pd.DataFrame, path: Location) -> dict[str, str]:
        """Without a `dimension` column, each column of votes is one."""
        found, others = {}, []
        taken = {KEY, "rater", *(name for ours in self.columns for name in self._sources(ours))}
        for header in map(str, cells.columns if "rater" in table and "dimension" not in table else ()):
            if not (name := column_name(header)) or name in taken:
                continue
            if name == OVERALL or (not _NEVER_VOTES.fullmatch(name) and self._holds_votes(table[name])):
                found[dimension_name(header)] = name
            else:
                others.append(name)
        if found:
            rest = f" These are not: {', '.join(others)}." * bool(others)
            note(f"{path}: these columns are read as votes: {', '.join(found)}.{rest}")
        return found

    def _holds_votes(self, cells: pd.Series) -> bool:
        """Also with words that we lack, which must then be refused and not passed over."""
        filled = cells[self.verdicts_in(cells) != ""]
        verdicts = self.verdicts_in(filled)
        takes_sides = verdicts.isin(["A", "B"]) | filled.str.contains(r"\b[AB]\b|^(?i:tie|no preference)$")
        return takes_sides.any() and (verdicts.notna().mean() >= 0.5 or filled.nunique() <= _MOST_OPTIONS)

    def _unpack(self, raw: pd.DataFrame, path: Location) -> pd.DataFrame:
        """A row may hold a list of raters, and lists of their votes."""

        def lists_among(names: Iterable[str]) -> list[str]:
            cells = raw.filter(list(names)).select_dtypes(object, exclude="str")
            return [name for name in cells if cells[name].map(pd.api.types.is_list_like).any()]

        if not (
            votes := lists_among([*self._sources("verdict"), *map(column_name, self.dimensions.values())])
        ):
            return raw
        columns = [*lists_among(self._sources("rater")), *votes]
        try:
            return raw.explode(columns)
        except ValueError as error:
            raise UserError(
                f"{path}: in some row, the lists in {', '.join(columns)} differ in length."
            ) from error


class Tables(Settings):
    pairs: Layout = Layout()
    votes: VotesLayout = VotesLayout()
    predictions: VotesLayout = VotesLayout()


OUR_TABLES = Tables()
