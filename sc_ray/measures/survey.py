"""The first look at a recording to score, which every judge shares: its turns and its signal check."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel

from sc_ray.data.calls import Item, Times, sides_of
from sc_ray.data.pairs import hash_clips
from sc_ray.measures.faults import Flag, signal_flags
from sc_ray.measures.measurer import analyser
from sc_ray.measures.pauses import SPEECH
from sc_ray.measures.stage import spread
from sc_ray.measures.turns import CALL_MEASURES, Talk, turns_of
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import Store

_SURVEYS = "survey-1"
"""The name in the store. Change it whenever the results would change."""
_MOST_THREADS = 8
_WORTH_RAY_ITEMS = 10_000


class Survey(BaseModel):
    seconds: float
    agent: list[Times]
    caller: list[Times] | None
    """None where the recording has one track. `agent` then has the turns of whoever speaks."""
    flags: list[Flag]


@dataclass(frozen=True)
class Surveyed:
    item: Item
    survey: Survey

    @property
    def has_sides(self) -> bool:
        return self.survey.caller is not None

    @cached_property
    def talk(self) -> Talk:
        return _talk(self.survey)

    @property
    def call_measures(self) -> dict[str, float]:
        """Those of the events that the call has. One track cannot say who speaks, so it gets none."""
        values = {name: each.compute(self.talk) for name, each in CALL_MEASURES.items() if self.has_sides}
        return {name: float(f"{value:.3g}") for name, value in values.items() if np.isfinite(value)}


def survey_items(items: Sequence[Item], as_stage: bool) -> list[Surveyed | RowError]:
    """A stage shows its progress, and runs on Ray when that gains."""
    store, known, new = Store.default(), dict[str, Survey](), dict[str, Item]()
    hash_clips(items)
    for item in items:
        with suppress(RowError):
            if data := store.get(_SURVEYS, item.digest):
                known[item.digest] = Survey.model_validate_json(data)
            else:
                new[item.digest] = item
    tasks = list(new.values())
    on_ray = has_cluster() or len(tasks) >= _WORTH_RAY_ITEMS
    done = spread("Checking signals", _surveys, tasks, on_ray) if as_stage else _surveys(tasks)
    for key, survey in done:
        known[key] = survey
        if new[key].is_file:
            store.put(_SURVEYS, key, survey.model_dump_json().encode())

    def result(item: Item) -> Surveyed | RowError:
        try:
            return Surveyed(item, known.get(item.digest) or _survey(item))  # Again, for this row's error.
        except RowError as error:
            return error

    return list(map(result, items))


def _surveys(items: Sequence[Item]) -> list[tuple[str, Survey]]:
    def attempt(item: Item) -> tuple[str, Survey] | None:
        with suppress(RowError):
            return item.digest, _survey(item)
        return None

    if items:
        analyser(SPEECH.name)  # Once, before the threads need it.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        return list(filter(None, pool.map(attempt, items)))


def _survey(item: Item) -> Survey:
    sides = sides_of(item)
    agent, caller = (voice and turns_of(voice).round(3).tolist() for voice in (sides.agent, sides.caller))
    survey = Survey(seconds=sides.seconds, agent=agent, caller=caller, flags=[])
    return survey.model_copy(update={"flags": signal_flags(sides.agent, _talk(survey))})


def _talk(survey: Survey) -> Talk:
    return Talk(
        survey.seconds, *(np.reshape(turns or [], (-1, 2)) for turns in (survey.agent, survey.caller))
    )
