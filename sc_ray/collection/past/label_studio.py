"""Label Studio's JSON export, of Pairwise and Choices on two clips, or Rating, Number and Choices on one."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sc_ray.collection.past.clips import path_in
from sc_ray.collection.past.results import Results, comparisons, leads, ratings
from sc_ray.collection.settings import ImportSettings
from sc_ray.data.items import AUDIO_FILE
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.storage import Location
from sc_ray.runtime.text import read_text

_REFERENCE = re.compile(r"(?i)ref|original|source")
_ORDINALS = (("1", "2"), ("0", "1"), ("a", "b"), ("left", "right"), ("first", "second"))
_LEADING_NUMBER = r"^([+-]?\d+(?:\.\d+)?)\s*[-:.(\s]\D.*$"


def read_label_studio(path: Location, settings: ImportSettings) -> Results:
    try:
        rows = [
            (task["id"], row) for task in json.loads(read_text(path)) for row in _rows(task, path, settings)
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{path} is not Label Studio's JSON export ({error!r}). JSON-MIN is not read."
        ) from error
    if not rows:
        raise UserError(f"{path} has no annotation with a choice or a rating.")
    cells = pd.DataFrame([row for _, row in rows], [f"of task {task}" for task, _ in rows]).fillna("")
    if cells.dimension.nunique() == 1:  # A lone control is named as in the template, such as "pw".
        cells["dimension"] = ""
    if "audio_a" not in cells:
        return Results(
            "Label Studio",
            ratings(cells.assign(score=cells.choice.str.replace(_LEADING_NUMBER, r"\1", regex=True)), path),
        )
    compared = comparisons(cells.assign(lead=leads(cells, settings.choices, path)), path)
    return Results("Label Studio", comparisons=compared, is_choice=True)


def _rows(task: dict[str, Any], path: Location, settings: ImportSettings) -> Iterator[dict[str, str]]:
    data = {name: str(value) for name, value in task["data"].items()}
    fields = _fields(data, path, settings) | {
        name: name for name in ("line", "system", "system_a", "system_b") if name in data
    }
    if absent := sorted(set(settings.columns.values()) - set(data)):
        raise UserError(f"{path}: task {task['id']} has no field {absent[0]!r}. It has: {', '.join(data)}.")
    cells = {ours: data[theirs] for ours, theirs in (fields | settings.columns).items()}
    for annotation in (each for each in task["annotations"] if not each.get("was_cancelled")):
        rater = annotation["completed_by"]
        for result in annotation["result"]:
            value = result.get("value", {})
            answers = value.get("choices") or [
                value[key] for key in ("selected", "rating", "number") if key in value
            ]
            is_wanted = not settings.scores or result.get("from_name") in settings.scores
            if is_wanted and "start" not in value:  # That would be about one region.
                own = {"rater": str(rater.get("id") if isinstance(rater, dict) else rater)}
                yield from (
                    cells | own | {"dimension": result["from_name"], "choice": str(each)} for each in answers
                )


def _fields(data: dict[str, str], path: Location, settings: ImportSettings) -> dict[str, str]:
    """The export lacks the labeling config, so only the fields' names say which clip was on the left."""
    if settings.columns.keys() & {"audio", "audio_a"}:
        return {}
    clips = sorted(name for name, value in data.items() if AUDIO_FILE.fullmatch(path_in(value)))
    references = [name for name in clips if _REFERENCE.search(name)][: len(clips) > 1]
    fields = {"reference": references[0]} if references else {}
    clips = [name for name in clips if name not in references]
    if len(clips) == 1:
        return fields | {"audio": clips[0]}
    if len(clips) == 2 and any(_differ_by(clips[0].lower(), clips[1].lower(), *each) for each in _ORDINALS):
        return fields | {"audio_a": clips[0], "audio_b": clips[1]}
    raise UserError(
        f"{path}: which of the fields {', '.join(data)} are the clips, and which was first? Say so with "
        "--set imports.columns.audio_a=FIELD and audio_b, or audio for a single clip."
    )


def _differ_by(first: str, second: str, one: str, two: str) -> bool:
    return first.removesuffix(one) + two == second or two + first.removeprefix(one) == second
