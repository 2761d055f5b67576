"""Measuring pairs in this process. A clip is analysed only if the store has no result for its content."""

import io
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import CANDIDATES, Pair
from sc_ray.measures.catalogue import ANALYSES, MEASURES
from sc_ray.measures.level import LEVEL
from sc_ray.measures.measure import Analyser, Arrays, Heard
from sc_ray.runtime.store import Store

Values = dict[str, tuple[float, float]]
"""A's and B's value of each measure. One that does not apply to the pair is absent."""

_RECENT_RESULTS = 512


@cache
def analyser(name: str) -> Analyser:
    return ANALYSES[name].load()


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


class Measurer:
    """Lives for one batch or stage, and remembers its latest results."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._recent: dict[tuple[str, str], Arrays] = {}

    def values(self, pair: Pair, names: Sequence[str]) -> Values:
        """Raises `RowError` if a clip that is needed cannot be read."""
        results = {clip: self.results(clip, analyses) for clip, analyses in needs(pair, names).items()}
        values = {name: pair.metrics[name] for name in names if name in pair.metrics}
        for measure in (MEASURES[name] for name in names if name in MEASURES):
            if measure.applies(pair):
                analysis = measure.analysis.name
                reference = results[pair.clips[measure.reference]][analysis] if measure.reference else {}
                a, b = (
                    measure.compute(
                        Heard(results[pair.clips[clip]][analysis], reference, pair.texts.get(text, ""))
                    )
                    for clip, text in zip(CANDIDATES, ("text_a", "text_b"), strict=True)
                )
                if a is not None and b is not None and np.isfinite([a, b]).all():
                    values[measure.name] = (a, b)
        return values

    def results(self, clip: Clip, analyses: Collection[str]) -> dict[str, Arrays]:
        wanted = [name for name in analyses if (clip.digest, name) not in self._recent]
        stored = {name: data for name in wanted if (data := self._store.get(name, clip.digest))}
        if missing := [name for name in wanted if name not in stored]:
            for name, data in analyse(clip, missing).items():
                stored[name] = data
                if clip.is_file:
                    self._store.put(name, clip.digest, data)
        for name, data in stored.items():
            self._recent[clip.digest, name] = dict(np.load(io.BytesIO(data)))
        results = {name: self._recent[clip.digest, name] for name in analyses}
        while len(self._recent) > _RECENT_RESULTS:
            del self._recent[next(iter(self._recent))]
        return results
