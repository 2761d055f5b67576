"""The measure stage: analyse each distinct clip once, on Ray Data, then work out each pair's values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import pandas as pd

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair, hash_clips, pairs_of
from sc_ray.measures.measurer import Measurer, analyse, needs_with_check
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import progress
from sc_ray.runtime.shards import Item, Result, map_shards, shards_of
from sc_ray.runtime.store import Store

_SHARD_CLIPS = 8
# Fewer clips than this are done before an embedded Ray would have paid for its start.
_WORTH_RAY_CLIPS = 200
_SECONDS = {"candidate_a": "seconds_a", "candidate_b": "seconds_b", "reference": "seconds_reference"}

Task = tuple[Clip, set[str]]
Results = list[tuple[str, dict[str, bytes]]]


def analyse_clips(wanted: Iterable[dict[Clip, set[str]]], store: Store) -> None:
    """Put into the store the analyses that it lacks. Unreadable clips are left for their rows to report."""
    by_content: dict[str, Task] = {}
    for clips in wanted:
        for clip, analyses in clips.items():
            with suppress(RowError):
                by_content.setdefault(clip.digest, (clip, set()))[1].update(analyses)
    tasks = [
        (clip, missing)
        for key, (clip, analyses) in by_content.items()
        if clip.is_file and (missing := {name for name in analyses if not store.has(name, key)})
    ]
    # Results return to this process, so the store need not be one that the workers can reach.
    for key, results in spread("Analysing clips", _analyse_shard, tasks, _WORTH_RAY_CLIPS, wants_gpu=True):
        for name, data in results.items():
            store.put(name, key, data)


def spread(
    title: str,
    work: Callable[[Sequence[Item]], list[Result]],
    tasks: Sequence[Item],
    worth_ray: int,
    wants_gpu: bool = False,
) -> Iterator[Result]:
    """The results of each shard of the tasks as it ends, with progress."""
    shards, on_ray = shards_of(tasks, _SHARD_CLIPS), has_cluster() or len(tasks) >= worth_ray
    done = map_shards(lambda: work, shards, wants_gpu) if on_ray else enumerate(map(work, shards))
    with progress(title, len(tasks)) as advance:
        for position, results in done:
            yield from results
            advance(len(shards[position]))


def measure_table(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The pairs table with `NAME_a` and `NAME_b` for each measure, and each row's `error`."""
    pairs = pairs_of(table)
    names = names if "candidate_a" in table else []
    store = Store.default()
    hash_clips(pairs)
    analyse_clips((needs_with_check(pair, names) for pair in pairs if names), store)
    measurer = Measurer(store)
    rows = []
    with progress("Measuring pairs", len(pairs)) as advance:
        for pair in pairs:
            rows.append(_row(measurer, pair, names))
            advance(1)
    columns = value_columns(names)
    values = pd.DataFrame(rows, index=table.index, columns=[*columns, "error"])
    return table.assign(**{name: values[name].astype(float) for name in columns}, error=values.error)


def value_columns(names: Sequence[str]) -> list[str]:
    return [*(f"{name}_{side}" for name in names for side in "ab"), *(_SECONDS.values() if names else ())]


def _row(measurer: Measurer, pair: Pair, names: Sequence[str]) -> dict[str, float | str]:
    try:
        measurer.prepare(needs_with_check(pair, names) if names else {})
        values = measurer.values(pair, names)
    except RowError as error:
        return {"error": str(error)}
    cells = {f"{name}_{side}": both[n] for name, both in values.items() for n, side in enumerate("ab")}
    lengths = {
        _SECONDS[key]: measurer.seconds(clip) for key, clip in pair.clips.items() if names and key in _SECONDS
    }
    return {**cells, **lengths, "error": ""}


def _analyse_shard(tasks: Sequence[Task]) -> Results:
    results = []
    for clip, analyses in tasks:
        with suppress(RowError):
            results.append((clip.digest, analyse(clip, analyses)))
    return results
