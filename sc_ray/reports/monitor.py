"""What `monitor` found: its tables, its sentences and its page."""

import base64
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, NamedTuple
from urllib.parse import quote

from pydantic import BaseModel

from sc_ray.data.audio import RATE, encode_audio
from sc_ray.data.calls import Excerpt, Item, sides_of
from sc_ray.data.items import MIXED
from sc_ray.evaluation.bootstrap import Interval
from sc_ray.evaluation.versions import Change, Figure, Kind
from sc_ray.judges.scoring import Score
from sc_ray.reports.grid import Grid
from sc_ray.reports.run_page import AUDIO_BYTES
from sc_ray.reports.templating import render
from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.words import counted

_MOST_EMBEDDED_SECONDS = 600


class WorstCall(BaseModel):
    item_id: str
    version: str
    flags: str
    scores: dict[str, Score]


class Monitoring(BaseModel):
    outcome: Literal["regression", "no regression", "undecided", "not compared"]
    rater: str
    calls: dict[str, int]
    """By version."""
    baseline: str | None
    candidates: list[str]
    figures: list[Figure]
    worst: list[WorstCall]
    spot_checks: dict[str, int]
    """By the reason for the check."""
    notes: list[str]


def headline(result: Monitoring) -> str:
    found = [
        f"{version} on {', '.join(names)}"
        for version in result.candidates
        if (names := [each.name for each in result.figures if each.changes[version].finding == "worse"])
    ]
    return {
        "regression": f"Regression. Worse than {result.baseline}: {'; '.join(found)}.",
        "no regression": f"No regression is shown against {result.baseline}.",
        "undecided": f"There are too few scored calls to compare with {result.baseline}.",
        "not compared": "There is one version, so nothing was compared.",
    }[result.outcome]


def monitor_grids(result: Monitoring) -> list[Grid]:
    """One for each candidate beside the baseline, then one for any other versions."""
    grids = []
    for version in result.candidates:
        rows = [
            [each.name, each.changes[version].finding.replace("not judged", "")]
            + [_level(each, name) for name in (str(result.baseline), version)]
            + [_difference(each.changes[version], each.kind)]
            for each in result.figures
        ]
        header = [
            "",
            "Finding",
            *(_heading(result, name) for name in (str(result.baseline), version)),
            "Change",
        ]
        grids.append(Grid(f"{version} against {result.baseline}", header, rows, text_columns=2))
    if others := [name for name in result.calls if name not in (result.baseline, *result.candidates)]:
        rows = [[each.name, *(_level(each, name) for name in others)] for each in result.figures]
        header = ["", *(_heading(result, name) for name in others)]
        grids.append(Grid("Other versions" if result.baseline else "Scores", header, rows))
    return grids


def render_monitoring(result: Monitoring, items: Mapping[str, Item], folder: str) -> bytes:
    room, players = AUDIO_BYTES, {}
    for item_id, item in items.items():
        players[item_id] = _player(item, room, folder)
        room -= sum(map(len, players[item_id].sources))
    sides_of.cache_clear()
    return render(
        "monitor.html", result=result, headline=headline(result), grids=monitor_grids(result), players=players
    )


class _Player(NamedTuple):
    sources: list[str]
    note: str = ""


def _player(item: Item, room: int, folder: str) -> _Player:
    """Both sides are heard together, so it does not matter which is which."""
    item = replace(item, agent_channel=MIXED)
    try:
        if (seconds := sides_of(item).seconds) <= _MOST_EMBEDDED_SECONDS:
            samples = Excerpt.cut(item, (0, seconds), with_caller=True).samples()
            data = base64.b64encode(encode_audio(samples, RATE, "ogg", "libopus")).decode()
            if len(data) <= room:
                return _Player([f"data:audio/ogg;base64,{data}"])
    except RowError as error:
        return _Player([], str(error))
    paths = [storage.relative(str(clip.source), folder) for clip in item.clips.values()]
    links = [quote(path, safe="/:" if storage.is_uri(path) else "/") for path in paths]
    return _Player(links, f"Too long for this page. It plays from {' and '.join(paths)}.")


def _heading(result: Monitoring, version: str) -> str:
    return f"{version}, {counted(result.calls[version], 'call')}"


def _level(figure: Figure, version: str) -> str:
    own = figure.versions.get(version)
    return _written(own.mean, own.interval, ".0%" if figure.kind == "rate" else ".2f") if own else "-"


def _difference(change: Change, kind: Kind) -> str:
    style = "+.0%" if kind == "rate" else "+.2f"
    return "-" if change.difference is None else _written(change.difference, change.interval, style)


def _written(value: float, interval: Interval | None, style: str) -> str:
    return f"{value:{style}}" + (f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else "")
