"""Plain tables: MOS, CMOS and A/B, with a row for each rating or only the means."""

import pandas as pd

from sc_ray.collection.past.results import Results, comparisons, leads, ratings
from sc_ray.collection.settings import ImportSettings
from sc_ray.data.tables import column_name, require_columns
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location

_CLIP = ("audio", "file", "filename", "file_name", "clip", "wav", "path", "url", "stimulus", "candidate")
_SYSTEM = ("system", "model", "condition")
_RATER = ("rater", "listener", "annotator", "worker", "subject", "participant", "user", "judge")
_LINE = ("line", "utterance", "utt", "sentence", "item", "trial", "sample")


def _with_ids(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name + end for name in names for end in ("", "_id", "id"))


NAMES = {
    "score": ("score", "mos", "rating", "vote", "mean", "dmos", "mushra"),
    "cmos": ("cmos", "ccr"),
    "choice": ("choice", "verdict", "preference", "preferred", "winner", "answer"),
    "audio": _CLIP,
    "system": _with_ids(_SYSTEM),
    **{
        f"audio_{side}": tuple(f"{name}_{end}" for name in _CLIP for end in ends)
        for side, ends in (("a", "a1"), ("b", "b2"))
    },
    **{
        f"system_{side}": tuple(f"{name}_{end}" for name in _SYSTEM for end in ends)
        for side, ends in (("a", "a1"), ("b", "b2"))
    },
    "rater": _with_ids(_RATER),
    "line": _with_ids(_LINE),
    "dimension": ("dimension", "criterion", "aspect"),
    "reference": ("reference",),
}
"""For each of our columns, the headers that may stand for it. The first that is there counts."""


def read_plain(table: pd.DataFrame, path: Location, settings: ImportSettings) -> Results:
    given = {str(ours): column_name(theirs) for ours, theirs in settings.columns.items()}
    wide = list(map(column_name, settings.scores))
    require_columns(table, [*given.values(), *wide], path)
    free = set(table) - set(given.values())
    found = {
        ours: next((name for name in names if name in free), None) for ours, names in NAMES.items()
    } | given
    cells = pd.DataFrame({ours: table[theirs] for ours, theirs in found.items() if theirs})
    has_sides = {"audio_a", "audio_b"} <= set(cells) or {"system_a", "system_b", "line"} <= set(cells)
    if has_sides and "choice" in cells and "cmos" not in given:
        return Results(
            "an A/B table",
            comparisons=_compared(cells, leads(cells, settings.choices, path), path),
            is_choice=True,
        )
    if has_sides and (number := next((name for name in ("cmos", "score") if name in cells), None)):
        if not settings.cmos_favours:
            raise UserError(
                f"{path}: tests differ in which side a positive CMOS favours. Give --cmos-favours a or b."
            )
        compared = _compared(cells, cells[number], path)
        return Results(
            "a CMOS table",
            comparisons=compared.assign(lead=compared.lead * {"a": 1, "b": -1}[settings.cmos_favours]),
        )
    if ("audio" in cells or {"system", "line"} <= set(cells)) and (wide or "score" in cells):
        parts = [cells.assign(dimension=name, score=table[name]) for name in wide] or [cells]
        return Results("a MOS table", ratings(pd.concat(parts), path))
    if "annotation_id" in table:
        raise UserError(f"{path} does not say which columns are answers. In Label Studio, export as JSON.")
    raise UserError(
        f"{path} must name its clips (file; or system and line; or either with _a and _b) and have a "
        "score, cmos "
        f"or choice. Its columns are: {', '.join(table.columns)}. Map them, as in --set "
        "imports.columns.score=NAME."
    )


def _compared(cells: pd.DataFrame, lead: pd.Series, path: Location) -> pd.DataFrame:
    return comparisons(cells.assign(lead=lead), path)
