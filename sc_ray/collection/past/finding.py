"""Giving results their files, and each clip a system, a line and a `name` that survives a move."""

import pandas as pd

from sc_ray.collection.lines import name_key
from sc_ray.collection.past.clips import ClipIndex, path_in
from sc_ray.collection.past.naming import told_by_paths
from sc_ray.collection.past.results import HIDDEN_REFERENCE
from sc_ray.collection.past.voting import is_mushra
from sc_ray.collection.settings import ImportSettings
from sc_ray.runtime.errors import UserError

_NAME = ["audio", "system", "line"]
_MADE_IN_BROWSER = ("anchor35", "anchor70")


def found_ratings(
    ratings: pd.DataFrame, index: ClipIndex, settings: ImportSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows whose clips were found, and the clips that were not. A hidden reference is no candidate."""
    clips, unmatched = _found(ratings[_NAME], index, settings)
    rows = ratings.assign(**clips, reference=_references(ratings, index, settings, unmatched))
    if is_mushra(ratings):
        hidden = rows[rows.system.str.fullmatch(HIDDEN_REFERENCE)]
        files = hidden[hidden.audio != ""].groupby("line").audio.first()
        rows = rows.assign(
            reference=rows.reference.mask(rows.reference == "", rows.line.map(files)).fillna("")
        )
        rows = rows.drop(index=hidden.index)
    return _without_blanks(rows, ["audio"], unmatched)


def found_comparisons(
    comparisons: pd.DataFrame, index: ClipIndex, settings: ImportSettings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    sides = [
        comparisons[[f"audio_{side}", f"system_{side}", "line"]].set_axis(_NAME, axis=1) for side in "ab"
    ]
    clips, unmatched = _found(pd.concat(sides, keys=["a", "b"]), index, settings)
    a, b = clips.loc["a"], clips.loc["b"]
    rows = comparisons.assign(
        **a.add_suffix("_a"), **b.add_suffix("_b"), line=a.line.where(a.line <= b.line, b.line)
    )
    rows["reference"] = _references(comparisons, index, settings, unmatched)
    return _without_blanks(rows[rows.audio_a != rows.audio_b], ["audio_a", "audio_b"], unmatched)


def _references(
    rows: pd.DataFrame, index: ClipIndex, settings: ImportSettings, unmatched: dict[str, str]
) -> pd.Series:
    named = rows.reference[rows.reference != ""].rename("audio").to_frame().assign(system="", line="")
    clips, missing = _found(named, index, settings.model_copy(update={"pattern": None}))
    unmatched |= missing
    return clips.audio.reindex(rows.index, fill_value="")


def _found(
    names: pd.DataFrame, index: ClipIndex, settings: ImportSettings
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A clip that was not found has a blank `audio`."""
    keys = list(names[_NAME].itertuples(index=False, name=None))
    files, problems = index.find_all(dict.fromkeys(keys))

    told = told_by_paths(list(files.values()), [system for _, system, _ in files], settings.pattern)
    clips = {(audio, system, line): ("", system, line, "") for audio, system, line in problems}
    for ((audio, system, line), file), (its_system, its_line) in zip(files.items(), told, strict=True):
        name = name_key(f"{system}/{line}/{path_in(audio)}")
        clips[audio, system, line] = file, system or its_system, name_key(line or its_line), name
    table = pd.DataFrame(list(map(clips.__getitem__, keys)), names.index, [*_NAME, "name"], dtype=str)
    missing = {
        audio.partition("?")[0] if "://" in audio else audio or f"{system}/{line}": reason
        for (audio, system, line), reason in problems.items()
        if system not in _MADE_IN_BROWSER
    }
    return table.assign(name=table.groupby("audio").name.transform("min")), missing


def _without_blanks(
    rows: pd.DataFrame, columns: list[str], unmatched: dict[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    if (rows := rows[(rows[columns] != "").all(axis="columns")]).empty:
        clip, reason = next(iter(unmatched.items()), ("", "Each row names one clip twice."))
        raise UserError(f"No result's clips are in the --audio folders. The first, {clip}: {reason}")
    return rows, pd.DataFrame(unmatched.items(), columns=["clip", "reason"])
