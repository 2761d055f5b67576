"""Pools of Ray actors that are restarted when they die. Import this inside `cluster()`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from sc_ray.runtime.cluster import Seats
from sc_ray.runtime.errors import UserError

_RESTARTS = 5
_ROLL_SECONDS = 120


@dataclass(frozen=True)
class Site:
    """Where pools run."""

    group: PlacementGroup | None
    """Their GPUs."""
    threads: int
    wait_seconds: float
    """For a GPU in place of one whose node was lost."""


@dataclass(frozen=True)
class Pool:
    """Actors that each hold the same object. It can be sent to other workers.

    A call that loses its actor is made again on the restarted one.
    """

    name: str
    handles: list[Any]
    site: Site
    recipe: list[Any]
    """A reference to what builds the object. Each call carries it, for an actor that was restarted."""

    def call(self, method: str) -> Any:
        return self._get([self.handles[0].call.remote(self.recipe, method)])[0]

    def map(self, method: str, items: Sequence[Any]) -> list[Any]:
        """For a method from a list to a list. Neighbours go to the same actor, to share what they can."""
        size = -(-len(items) // len(self.handles))
        parts = [items[number * size : (number + 1) * size] for number in range(len(self.handles))]
        calls = [
            each.call.remote(self.recipe, method, part)
            for each, part in zip(self.handles, parts, strict=True)
            if part
        ]
        return [result for part in self._get(calls) for result in part]

    def await_start(self, advice: str) -> None:
        try:
            self._get([handle.start.remote(self.recipe) for handle in self.handles])
        except (UserError, ray.exceptions.RayTaskError) as error:
            cause = getattr(error, "cause", error)
            raise UserError(f"{self.name} did not start: {cause}\n{advice}") from error

    def _get(self, calls: list[Any]) -> list[Any]:
        group, housed_at = self.site.group, time.monotonic()
        while calls and ray.wait(calls, num_returns=len(calls), timeout=1)[1]:
            if not group or ray.util.placement_group_table(group)["state"] == "CREATED":
                housed_at = time.monotonic()
            elif time.monotonic() > housed_at + self.site.wait_seconds:
                raise UserError(
                    f"A node was lost, and {self.name} found no other GPU in {self.site.wait_seconds:g} s. "
                    "Add a node and run the same command, which resumes."
                )
        try:
            return ray.get(calls)
        except ray.exceptions.RayActorError as error:
            raise UserError(
                f"{self.name} died {_RESTARTS + 1} times; it may lack memory. The same command resumes.\n"
                f"Ray says: {str(error).strip().splitlines()[-1]}"
            ) from error
        except UserError as error:  # Without Ray's traceback in its text.
            raise getattr(error, "cause", error) from None


@contextmanager
def pool(name: str, build: Callable[[], object], seats: Seats, site: Site) -> Iterator[Pool]:
    """One actor for each seat. Each calls `build` when it is first needed, and after a restart."""
    holder: Any = ray.remote(type(name.replace(" ", "_"), (_Holder,), {}))  # Ray lists actors by class.
    handles = [
        holder.options(
            num_cpus=0,
            num_gpus=seats.gpus,
            scheduling_strategy=PlacementGroupSchedulingStrategy(site.group, bundle)
            if site.group
            else "SPREAD",
            runtime_env={"env_vars": {"OMP_NUM_THREADS": str(site.threads)}},
            max_restarts=_RESTARTS,
            max_task_retries=-1,
        ).remote()
        for bundle in seats.bundles
    ]
    try:
        yield Pool(name, handles, site, [ray.put(build)])
    finally:
        for handle in handles:
            ray.kill(handle)


class _Holder:
    _held: object = None

    def start(self, recipe: list[Any]) -> None:
        if self._held is None:
            self._held = ray.get(recipe[0])()

    def call(self, recipe: list[Any], method: str, *arguments: object) -> Any:
        self.start(recipe)
        return getattr(self._held, method)(*arguments)


def call_the_roll() -> None:
    """Returns when each node has answered or is marked dead. That comes well after its actors fail."""
    ping: Any = ray.remote(max_retries=0)(lambda: None)
    pings = [ping.options(**_on(node["NodeID"])).remote() for node in ray.nodes() if node["Alive"]]
    ray.wait(pings, num_returns=len(pings), timeout=_ROLL_SECONDS)


def here() -> dict[str, Any]:
    """The options of a light actor on this process's node, which no worker's loss takes with it."""
    return _on(ray.get_runtime_context().get_node_id())


def _on(node: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


@contextmanager
def on_this_node(kind: type, *arguments: object, **options: object) -> Iterator[Any]:
    """One actor, which lasts as long as this process's node."""
    remote: Any = ray.remote(kind)
    actor = remote.options(**here(), **options).remote(*arguments)
    try:
        yield actor
    finally:
        ray.kill(actor)
