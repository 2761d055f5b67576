"""The one Ray Data runner: a pool of workers over shards of any work."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from sc_ray.runtime.cluster import cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.progress import Item, Result, progress


def shards_of(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def with_progress(
    title: str,
    build: Callable[[], Callable[[Sequence[Item]], Result]],
    shards: Sequence[Sequence[Item]],
    on_ray: bool,
    wants_gpu: bool,
) -> Iterator[tuple[int, Result]]:
    """`map_shards` with a bar, or the same work in this process."""
    done = map_shards(build, shards, wants_gpu) if on_ray else enumerate(map(build(), shards))
    with progress(title, sum(map(len, shards))) as advance:
        for position, result in done:
            yield position, result
            advance(len(shards[position]))


def map_shards(
    build: Callable[[], Callable[[Item], Result]],
    shards: Sequence[Item],
    wants_gpu: bool = False,
    most_workers: int | None = None,
) -> Iterator[tuple[int, Result]]:
    """Yield each shard's position and result once, as they finish. Each worker calls `build` once.

    On a cluster the pool follows the backlog, from one worker up to `most_workers` even if the cluster must
    grow for that, or else up to what the cluster has now.
    """
    if not shards:
        return
    with cluster() as resources:
        import ray.data
        from ray.data.context import DataContext

        context = DataContext.get_current()
        context.enable_progress_bars = False
        context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)

        on_gpu = wants_gpu and resources.gpus > 0
        room = resources.gpus if on_gpu else resources.cpus
        if most_workers:
            room = min(room, most_workers) if resources.embedded else most_workers
        workers = max(1, min(len(shards), room))
        rows = [{"position": position, "shard": pickle.dumps(shard)} for position, shard in enumerate(shards)]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
            _Worker,
            fn_constructor_args=(build,),
            compute=ray.data.ActorPoolStrategy(
                min_size=1, initial_size=workers if resources.embedded else 1, max_size=workers
            ),
            num_cpus=1,
            num_gpus=int(on_gpu),
        )
        seen = set()  # A retried task may deliver its shard twice.
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in batch.to_pylist():  # type: ignore[union-attr]
                result = pickle.loads(row["result"])
                if isinstance(result, UserError):
                    raise result
                if row["position"] not in seen:
                    seen.add(row["position"])
                    yield row["position"], result


@contextmanager
def shared(kind: type[Item], *arguments: object) -> Iterator[Item]:
    """One object with async methods, which every worker can call. It lives on this node, near its disk."""
    with cluster():
        from sc_ray.runtime.actors import on_this_node

        with on_this_node(kind, *arguments, max_concurrency=1_000_000, enable_task_events=False) as actor:
            yield cast(Item, _Proxy(actor))


class _Proxy:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)

        async def call(*arguments: object) -> Any:
            return await getattr(self._actor, name).remote(*arguments)

        return call


class _Worker:
    def __init__(self, build: Callable[[], Callable[[Any], Any]]) -> None:
        self._build = build
        self._work: Callable[[Any], Any] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        try:
            self._work = self._work or self._build()
            result = self._work(pickle.loads(row["shard"]))
        except UserError as error:
            result = error  # Raised here, it would reach the user inside Ray's traceback.
        return {"position": row["position"], "result": pickle.dumps(result)}
