"""Telling a file's format by its columns."""

from collections.abc import Sequence

import pandas as pd

from sc_ray.collection.past import p808, plain, webmushra
from sc_ray.collection.past.label_studio import read_label_studio
from sc_ray.collection.past.results import Results
from sc_ray.collection.settings import ImportSettings
from sc_ray.data.tables import column_name, read_table
from sc_ray.rubric.rubric import dimension_name
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location


def read_results(paths: Sequence[Location], setups: Sequence[Location], settings: ImportSettings) -> Results:
    """Several files are parts of one test, in which a rater has one name."""
    parts = [_read(path, setups, settings) for path in dict.fromkeys(paths)]
    if len(kinds := {(part.format, part.ratings.empty) for part in parts}) != 1:
        raise UserError(f"Give results of one kind at a time. These are of {len(kinds)}.")

    def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
        if (table := pd.concat(tables, ignore_index=True)).empty:
            return table
        return table.assign(dimension=table.dimension.replace("", settings.dimension).map(dimension_name))

    ratings, comparisons = (
        joined([part.ratings for part in parts]),
        joined([part.comparisons for part in parts]),
    )
    if ratings.empty and comparisons.empty:
        raise UserError(f"Every answer in {paths[0]} is blank.")
    notes = tuple(note for part in parts for note in part.notes)
    return Results(parts[0].format, ratings, comparisons, parts[0].is_choice, notes)


def _read(path: Location, setups: Sequence[Location], settings: ImportSettings) -> Results:
    if storage.suffix(path) == ".json":
        return read_label_studio(path, settings)
    # A title may hold a word like "system", so the header is the row with a column of answers.
    answers = [name for ours in ("score", "cmos", "choice") for name in plain.NAMES[ours]]
    own = map(column_name, [*settings.columns.values(), *settings.scores])
    table = read_table(
        path, keys=[*own, *answers, webmushra.KEY, *p808.KEYS, "annotation_id", *plain.NAMES["rater"]]
    )
    if webmushra.KEY in table:
        return webmushra.read_webmushra(table, path, setups)
    if p808.is_the_toolkits(table) and not settings.columns:
        return p808.read_p808(table, path, setups)
    return plain.read_plain(table, path, settings)
