"""The measure stage: analyse each distinct clip once, then work out each pair's values, on Ray Data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial

import pandas as pd

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair, hash_clips, pairs_of
from sc_ray.measures.measurer import Measurer, analyse, needs_with_check
from sc_ray.runtime import storage
from sc_ray.runtime.cluster import cluster, has_cluster
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import Item, Result
from sc_ray.runtime.shards import shards_of, with_progress
from sc_ray.runtime.store import Store

# A shard costs Ray Data some 50 ms, so a long table gets larger ones.
_SHARD_CLIPS, _SHARD_PAIRS, _SHARDS = (8, 64), (8, 256), 100
# Less than this is done before an embedded Ray would have paid for its start.
_WORTH_RAY_CLIPS, _WORTH_RAY_PAIRS = 200, 20_000
_SECONDS = {"candidate_a": "seconds_a", "candidate_b": "seconds_b", "reference": "seconds_reference"}

Needs = dict[Clip, set[str]]
Task = tuple[Clip, set[str]]


def analyse_clips(wanted: Iterable[Needs], store: Store) -> None:
    """Put into the store the analyses that it lacks. Unreadable clips are left for their rows to report."""
    by_content: dict[str, Task] = {}
    for clips in wanted:
        for clip, analyses in clips.items():
            with suppress(RowError):
                by_content.setdefault(clip.digest, (clip, set()))[1].update(analyses)

    def missing(clip: Clip, analyses: set[str]) -> Task:
        return clip, {name for name in analyses if clip.is_file and not store.has(name, clip.digest)}

    with ThreadPoolExecutor(8) as pool:
        tasks = [task for task in pool.map(lambda task: missing(*task), by_content.values()) if task[1]]
    work = partial(_analyse_shard, store if _workers_reach(store) else None)
    on_ray = has_cluster() or len(tasks) >= _WORTH_RAY_CLIPS
    for entry in spread("Analysing clips", work, tasks, on_ray, wants_gpu=True):
        store.put(*entry)


def map_measured(
    title: str,
    work: Callable[[Measurer, Pair], Result],
    needs: Callable[[Pair], Needs],
    pairs: Sequence[Pair],
) -> list[Result]:
    """The work's result for each pair, once its clips have the analyses that it needs."""
    store = Store.default()
    hash_clips(pairs)
    on_ray = _workers_reach(store) and (has_cluster() or len(pairs) >= _WORTH_RAY_PAIRS)
    with cluster() if on_ray else nullcontext():
        analyse_clips(map(needs, pairs), store)
        shard_work = partial(_measure_shard, work, Measurer(store))
        results = dict(spread(title, shard_work, list(enumerate(pairs)), on_ray, _SHARD_PAIRS))
    return [results[number] for number in range(len(pairs))]


def spread(
    title: str,
    work: Callable[[Sequence[Item]], list[Result]],
    tasks: Sequence[Item],
    on_ray: bool,
    sizes: tuple[int, int] = _SHARD_CLIPS,
    wants_gpu: bool = False,
) -> Iterator[Result]:
    """The results of each shard of the tasks as it ends."""
    size = min(max(sizes[0], len(tasks) // _SHARDS), sizes[1])
    for _, results in with_progress(title, lambda: work, shards_of(tasks, size), on_ray, wants_gpu):
        yield from results


def measure_table(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The pairs table with `NAME_a` and `NAME_b` for each measure, and each row's `error`."""
    names = names if "candidate_a" in table else []
    rows = map_measured("Measuring pairs", partial(_row, names), partial(_needs, names), pairs_of(table))
    columns = value_columns(names)
    values = pd.DataFrame(rows, index=table.index, columns=[*columns, "error"])
    return table.assign(**{name: values[name].astype(float) for name in columns}, error=values.error)


def value_columns(names: Sequence[str]) -> list[str]:
    return [*(f"{name}_{side}" for name in names for side in "ab"), *(_SECONDS.values() if names else ())]


def _workers_reach(store: Store) -> bool:
    return not has_cluster() or storage.is_uri(store.root)


def _needs(names: Sequence[str], pair: Pair) -> Needs:
    return needs_with_check(pair, names) if names else {}


def _row(names: Sequence[str], measurer: Measurer, pair: Pair) -> dict[str, float | str]:
    try:
        measurer.prepare(_needs(names, pair))
        values = measurer.values(pair, names)
    except RowError as error:
        return {"error": str(error)}
    cells = {f"{name}_{side}": both[n] for name, both in values.items() for n, side in enumerate("ab")}
    lengths = {
        _SECONDS[key]: measurer.seconds(clip) for key, clip in pair.clips.items() if names and key in _SECONDS
    }
    return {**cells, **lengths, "error": ""}


def _measure_shard(
    work: Callable[[Measurer, Pair], Result], measurer: Measurer, pairs: Sequence[tuple[int, Pair]]
) -> list[tuple[int, Result]]:
    return [(number, work(measurer, pair)) for number, pair in pairs]


def _analyse_shard(store: Store | None, tasks: Sequence[Task]) -> list[tuple[str, str, bytes]]:
    """Without a store, it returns the entries for the command's own process to put there."""
    entries = []
    for clip, analyses in tasks:
        with suppress(RowError):
            entries += [(name, clip.digest, data) for name, data in analyse(clip, analyses).items()]
    if store is None:
        return entries
    for entry in entries:
        store.put(*entry)
    return []
