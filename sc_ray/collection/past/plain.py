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
_SIDES = ({"audio_a", "audio_b"}, {"system_a", "system_b", "line"})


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
    "dimension": ("dimension", "criterion", "aspect", "question", "attribute"),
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
    if "line" not in given and {"line", "audio"} <= set(cells) and not _groups_clips(cells):
        cells = cells.drop(columns="line")
    used = ", ".join([*(f"{found[ours]} as {ours}" for ours in cells), *wide])
    notes, has_sides = (f"{path}: read {used}.",), any(each <= set(cells) for each in _SIDES)
    if has_sides and "choice" in cells and "cmos" not in given:
        compared = comparisons(cells.assign(lead=leads(cells, settings.choices, path)), path)
        return Results("an A/B table", comparisons=compared, is_choice=True, notes=notes)
    if has_sides and (number := next((name for name in ("cmos", "score") if name in cells), None)):
        compared = comparisons(cells.assign(lead=cells[number]), path)
        return Results("a CMOS table", comparisons=_signed(compared, path, settings), notes=notes)
    if ("audio" in cells or {"system", "line"} <= set(cells)) and (wide or "score" in cells):
        parts = [cells.assign(dimension=name, score=table[name]) for name in wide] or [cells]
        return Results("a MOS table", ratings(pd.concat(parts), path), notes=notes)
    if "annotation_id" in table:
        raise UserError(f"{path} does not say which columns are answers. In Label Studio, export as JSON.")
    raise UserError(
        f"{path} must name its clips (file; or system and line; or either with _a and _b) and have a score, "
        f"cmos or choice. Its columns are: {', '.join(table.columns)}. "
        "Map them, as in --set imports.columns.score=NAME."
    )


def _groups_clips(cells: pd.DataFrame) -> bool:
    """A column such as `trial` may only count what each listener heard."""
    clips = cells.filter(["line", "audio", "system"]).drop_duplicates()
    return bool(clips.line.duplicated().any() and not clips.drop(columns="line").duplicated().any())


def _signed(compared: pd.DataFrame, path: Location, settings: ImportSettings) -> pd.DataFrame:
    if not settings.cmos_favours:
        raise UserError(
            f"{path}: tests differ in which side a positive CMOS favours. Give --cmos-favours a or b."
        )
    if compared.lead.min() > 0 and compared.lead.max() > 3:
        raise UserError(
            f"{path}: every CMOS is above 0. Subtract the middle of its scale, so that 0 is a draw."
        )
    return compared if settings.cmos_favours == "a" else compared.assign(lead=-compared.lead)
