"""Measuring pairs in this process. A clip is analysed only if the store has no result for its content."""

import io
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from cachetools import LRUCache

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import CANDIDATES, Pair
from sc_ray.measures.catalogue import MEASURES, analysis_named
from sc_ray.measures.level import LEVEL
from sc_ray.measures.measure import Analyser, Arrays, Heard, Measure
from sc_ray.runtime.errors import missing_extra
from sc_ray.runtime.store import Store

Values = dict[str, tuple[float, float]]
"""A's and B's value of each measure. One that does not apply to the pair is absent."""

_RECENT_BYTES = 2**27
_RECENT_VALUES = 20_000


@cache
def analyser(name: str) -> Analyser:
    try:
        return analysis_named(name).load()
    except ModuleNotFoundError as error:
        raise missing_extra(f"{name}, which imports {error.name},", "paper") from error


def analyse(clip: Clip, analyses: Collection[str]) -> dict[str, bytes]:
    """Decode the clip once and run each analysis on it. The results are as the store holds them."""
    samples = clip.samples()
    results = {}
    for name in analyses:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **analyser(name)(samples))
        results[name] = buffer.getvalue()
    return results


def needs(pair: Pair, names: Sequence[str]) -> dict[Clip, set[str]]:
    """The analyses of each clip that these measures take."""
    wanted: dict[Clip, set[str]] = {}
    for measure in (MEASURES[name] for name in names if name in MEASURES):
        if measure.applies(pair):
            for column in filter(None, (measure.reference, *CANDIDATES)):
                wanted.setdefault(pair.clips[column], set()).add(measure.analysis.name)
    return wanted


def needs_with_check(pair: Pair, names: Sequence[str]) -> dict[Clip, set[str]]:
    """Those analyses, and a cheap one of every clip, which proves that it can be read."""
    wanted = needs(pair, names)
    return {clip: {LEVEL.name, *wanted.get(clip, ())} for clip in pair.clips.values()}


def _bytes(arrays: Arrays) -> int:
    """A small result counts as larger, so that the cache is full after a few thousand clips."""
    return max(sum(array.nbytes for array in arrays.values()), 2**16)


def _text(pair: Pair, side: int) -> str:
    return pair.texts.get(("text_a", "text_b")[side], "")


class Measurer:
    """Lives for one batch or stage, and remembers its latest results."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent = LRUCache[tuple[str, str], Arrays](_RECENT_BYTES, getsizeof=_bytes)
        self._values = LRUCache[tuple[str, ...], float | None](_RECENT_VALUES)

    def prepare(self, wanted: dict[Clip, set[str]]) -> None:
        """Run each clip's analyses together, so that it is decoded once."""
        for clip, analyses in wanted.items():
            self.results(clip, analyses)

    def values(self, pair: Pair, names: Sequence[str]) -> Values:
        """Raises `RowError` if a clip that is needed cannot be read."""
        self.prepare(needs(pair, names))
        values = {name: pair.metrics[name] for name in names if name in pair.metrics}
        for measure in (MEASURES[name] for name in names if name in MEASURES):
            if measure.applies(pair):
                a, b = (self._value(pair, measure, side) for side in (0, 1))
                if a is not None and b is not None and np.isfinite([a, b]).all():
                    values[measure.name] = (a, b)
        return values

    def locate(self, pair: Pair, name: str, side: int) -> str:
        measure = MEASURES.get(name)
        return measure.locate(self._heard(pair, measure, side)) if measure and measure.locate else ""

    def seconds(self, clip: Clip) -> float:
        return float(self.results(clip, [LEVEL.name])[LEVEL.name]["seconds"])

    def _value(self, pair: Pair, measure: Measure, side: int) -> float | None:
        """A candidate is usually in several pairs, with the same reference and text."""
        clips = [pair.clips[column].digest for column in (CANDIDATES[side], measure.reference) if column]
        key = (measure.name, _text(pair, side), pair.language("target_language"), *clips)
        if key not in self._values:
            self._values[key] = measure.compute(self._heard(pair, measure, side))
        return self._values[key]

    def _heard(self, pair: Pair, measure: Measure, side: int) -> Heard:
        def arrays(column: str | None) -> Arrays:
            name = measure.analysis.name
            return self.results(pair.clips[column], [name])[name] if column else {}

        return Heard(
            arrays(CANDIDATES[side]),
            arrays(measure.reference),
            _text(pair, side),
            pair.language("target_language"),
        )

    def results(self, clip: Clip, analyses: Collection[str]) -> dict[str, Arrays]:
        results = {
            name: self._recent[clip.digest, name] for name in analyses if (clip.digest, name) in self._recent
        }
        wanted = [name for name in analyses if name not in results]
        stored = {name: data for name in wanted if (data := self._store.get(name, clip.digest))}
        if missing := [name for name in wanted if name not in stored]:
            for name, data in analyse(clip, missing).items():
                stored[name] = data
                if clip.is_file:
                    self._store.put(name, clip.digest, data)
        for name, data in stored.items():
            results[name] = self._recent[clip.digest, name] = dict(np.load(io.BytesIO(data)))
        return results
