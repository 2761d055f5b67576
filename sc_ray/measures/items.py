"""Measuring single recordings: the measures that need no reference, on the agent's speech, and the call's."""

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
import pandas as pd

from sc_ray.data.calls import Excerpt, Times, items_of
from sc_ray.data.pairs import CANDIDATES, Pair, texts_of
from sc_ray.measures.catalogue import MEASURES
from sc_ray.measures.faults import flags_text
from sc_ray.measures.measurer import Measurer, needs
from sc_ray.measures.stage import analyse_clips
from sc_ray.measures.survey import Surveyed, survey_items
from sc_ray.measures.turns import CALL_MEASURES, evenly, overlaps
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import progress
from sc_ray.runtime.store import Store

_EXCERPT_SECONDS = 60
_SAME_TURN_SECONDS = 2
_MARGIN_SECONDS = 0.2


def item_measures(names: Sequence[str]) -> list[str]:
    """Those of a config's that one recording allows, and the call measures."""
    return [*(name for name in names if MEASURES[name].reference is None), *CALL_MEASURES]


def excerpts_of(call: Surveyed) -> list[Pair]:
    """Each is measured as a pair with itself. A text is of the whole, so only a lone excerpt has it."""
    spans = _agent_spans(call) if call.has_sides else _spoken_parts(call)
    texts = texts_of(
        {"target_text": call.item.text * (len(spans) == 1), "target_language": call.item.language}
    )
    return [Pair("", dict.fromkeys(CANDIDATES, Excerpt.cut(call.item, times)), texts) for times in spans]


def applicable(names: Iterable[str], call: Surveyed) -> set[str]:
    first = excerpts_of(call)[:1]
    return {
        name
        for name in names
        if (call.has_sides if name in CALL_MEASURES else any(map(MEASURES[name].applies, first)))
    }


def analyse_items(wanted: Sequence[tuple[Surveyed, Sequence[str]]], store: Store) -> None:
    analyse_clips((needs(pair, names) for call, names in wanted for pair in excerpts_of(call)), store)


def item_values(measurer: Measurer, call: Surveyed, names: Sequence[str]) -> dict[str, float]:
    """Means over the excerpts, by their length. A measure that does not apply is absent."""
    if not (pairs := excerpts_of(call)):
        raise RowError(f"No speech was found in the agent's sound of {call.item.audio.name}.")
    rows = [measurer.values(pair, names) for pair in pairs]
    seconds = [np.ptp(_excerpt_of(pair).times) for pair in pairs]
    values = {name: value for name, value in call.call_measures.items() if name in names}
    for name in names:
        if taken := [
            (row[name][0], length) for row, length in zip(rows, seconds, strict=True) if name in row
        ]:
            each, weights = zip(*taken, strict=True)
            values[name] = float(np.average(each, weights=weights))
    return values


def worst_spot(measurer: Measurer, call: Surveyed, name: str) -> str:
    """A sentence on where to listen for this measure, or nothing."""
    if name in CALL_MEASURES:
        span = CALL_MEASURES[name].longest(call.talk)
        return "" if span is None else "The longest is from {:.1f} to {:.1f} s.".format(*span)
    rows = [(measurer.values(pair, [name]), pair) for pair in excerpts_of(call)]
    sign = MEASURES[name].direction or -1
    pair = min(((sign * row[name][0], pair) for row, pair in rows if row), key=lambda each: each[0])[1]
    start, spot = _excerpt_of(pair).times[0], measurer.locate(pair, name, 0)
    return spot and (f"Counting from {start:.1f} s, it {spot}." if start else f"It {spot}.")


def _excerpt_of(pair: Pair) -> Excerpt:
    return cast(Excerpt, pair.clips[CANDIDATES[0]])


def measure_items(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The items table with a column for each measure, and each row's `seconds`, `flags` and `error`."""
    store, calls = Store.default(), survey_items(items_of(table), as_stage=True)
    analyse_items([(call, names) for call in calls if isinstance(call, Surveyed)], store)
    measurer, rows = Measurer(store), list[dict[str, object]]()
    with progress("Measuring recordings", len(calls)) as advance:
        for call in calls:
            rows.append(_row(measurer, call, names))
            advance(1)
    values = pd.DataFrame(rows, index=table.index, columns=[*names, "seconds", "flags", "error"])
    texts = {name: values[name].astype(str).fillna("") for name in ("flags", "error")}
    return table.assign(**{name: values[name].astype(float) for name in [*names, "seconds"]}, **texts)


def _row(measurer: Measurer, call: Surveyed | RowError, names: Sequence[str]) -> dict[str, object]:
    if isinstance(call, RowError):
        return {"error": str(call)}
    row: dict[str, object] = {"seconds": call.survey.seconds, "flags": flags_text(call.survey.flags)}
    try:
        return row | dict(item_values(measurer, call, names))
    except RowError as error:
        return row | {"error": str(error)}


def _spoken_parts(call: Surveyed) -> list[Times]:
    parts, turns = call.talk.parts(_EXCERPT_SECONDS), call.talk.agent
    # Heavy noise can hide the speech from the detector, and a short clip must still get its low score.
    return [(a, b) for a, b in parts if len(parts) == 1 or overlaps(turns, a, b)]


def _agent_spans(call: Surveyed) -> list[Times]:
    """Its turns. The wait for the caller is left out, or it would count as the agent's pause."""
    talk, spans = call.talk, list[list[float]]()
    for start, end in talk.agent.tolist():
        is_pause = spans and start - spans[-1][1] < _SAME_TURN_SECONDS
        if is_pause and not overlaps(talk.caller, spans[-1][1], start):
            spans[-1][1] = end
        else:
            spans.append([start, end])
    padded = (np.reshape(spans, (-1, 2)) + np.array([-1, 1]) * _MARGIN_SECONDS).clip(0, talk.seconds)
    return [piece for start, end in padded for piece in evenly(start, end, _EXCERPT_SECONDS)]
