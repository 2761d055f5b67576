"""What every format of results is read into."""

from dataclasses import dataclass, field

import pandas as pd

from sc_ray.data.layout import TIE_WORDS
from sc_ray.data.numbers import parse_numbers
from sc_ray.data.tables import TableError, row_problems
from sc_ray.rubric.rubric import Choice
from sc_ray.runtime.storage import Location

HIDDEN_REFERENCE = r"(?i)(hidden[ _-]?)?ref(erence)?"
_COMMON = ["rater", "dimension", "line", "reference"]
_WORDS: dict[Choice, tuple[str, ...]] = {
    "A": ("a", "left", "first"),
    "B": ("b", "right", "second"),
    "Tie": TIE_WORDS,
}
_DECORATED = r"^(?:audio|clip|sample|candidate|system)[ _](?=[ab]\b)| (?:is )?better$"


@dataclass(frozen=True)
class Results:
    """Clips are as the results name them. Text that is not known is blank."""

    format: str
    ratings: pd.DataFrame = field(default_factory=pd.DataFrame)
    """A `score` for one `audio` of a `system`."""
    comparisons: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The `lead` of `audio_a` of `system_a` over `audio_b` of `system_b`. A plain choice has 1, 0 or -1."""
    is_choice: bool = False
    notes: tuple[str, ...] = ()


def ratings(cells: pd.DataFrame, path: Location) -> pd.DataFrame:
    return _numbered(cells, "score", ["audio", "system"], path)


def comparisons(cells: pd.DataFrame, path: Location) -> pd.DataFrame:
    return _numbered(cells, "lead", ["audio_a", "audio_b", "system_a", "system_b"], path)


def _numbered(cells: pd.DataFrame, number: str, columns: list[str], path: Location) -> pd.DataFrame:
    numbers, problems = parse_numbers(cells.astype({number: str}), number, path)
    if problems:
        raise TableError(problems)
    table = cells.reindex(columns=[*_COMMON, *columns], fill_value="").assign(**{number: numbers.array})
    return table[table[number].notna()].reset_index(drop=True)


def leads(cells: pd.DataFrame, own_words: dict[str, Choice], path: Location) -> pd.Series:
    """Of each `choice`: a word for a side, or the name of one of the row's systems or clips."""
    choice = cells.choice.str.lower()
    values = {"A": "1", "Tie": "0", "B": "-1"}
    words = {word: values[side] for side, each in _WORDS.items() for word in each}
    by_word = choice.str.replace(_DECORATED, "", regex=True).map(words)
    by_name = pd.Series(None, cells.index, dtype=str)
    for column in cells.columns.intersection(["system_a", "system_b", "audio_a", "audio_b"]):
        by_name = by_name.mask((choice == cells[column].str.lower()).array, values[column[-1].upper()])
    own = choice.map({word.lower(): values[side] for word, side in own_words.items()} | {"": ""})
    result = own.fillna(by_name).fillna(by_word)
    is_unclear = own.isna() & by_name.notna() & by_word.notna() & (by_name != by_word)
    problems = row_problems(
        path,
        cells[is_unclear],
        "{choice!r} could be a side or a system. Rename the system, or set imports.choices.",
    )
    problems += row_problems(
        path, cells[result.isna()], "the choice is {choice!r}. Use A, Tie or B, or map it in imports.choices."
    )
    if problems:
        raise TableError(problems)
    return result
