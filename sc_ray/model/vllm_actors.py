"""vLLM hosts as Ray actors, on any nodes of the cluster. Import this inside `cluster()`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray

from sc_ray.model.adapter import Adapter
from sc_ray.model.base import Weights
from sc_ray.model.generation import Generation
from sc_ray.model.settings import GenerationSettings
from sc_ray.model.vllm_host import Request, VllmHost
from sc_ray.runtime.actors import Pool, Site, on_this_node, pool
from sc_ray.runtime.cluster import Seats


@dataclass(frozen=True)
class Actors:
    """One host to its callers. It can be sent to other workers."""

    pool: Pool
    shelf: Any

    def swap(self, adapter: Adapter) -> None:
        ray.get(self.shelf.put.remote([ray.put(adapter)]))  # Nodes need no shared disk.

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        return self.pool.map("generate", requests)


@contextmanager
def vllm_actors(
    seats: Seats, site: Site, weights: Weights, lora_rank: int, settings: GenerationSettings
) -> Iterator[Actors]:
    """The arguments after `site` are those of `VllmHost`."""
    with (
        on_this_node(_Shelf) as shelf,
        pool("vLLM", partial(_Follower, shelf, weights, lora_rank, settings), seats, site) as hosts,
    ):
        hosts.await_start("Correct that, or set generation.engine=transformers.")
        yield Actors(hosts, shelf)


class _Shelf:
    """Holds the latest adapter, so that a restarted host never goes on without it."""

    def __init__(self) -> None:
        self._latest: list[Any] = []

    def put(self, latest: list[Any]) -> None:
        self._latest = latest

    def get(self) -> list[Any]:
        return self._latest


class _Follower:
    def __init__(self, shelf: Any, weights: Weights, lora_rank: int, settings: GenerationSettings) -> None:
        self._shelf, self._host = shelf, VllmHost(weights, lora_rank, settings)
        self._loaded: list[Any] = []

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        if (latest := ray.get(self._shelf.get.remote())) != self._loaded:
            self._host.swap(ray.get(latest[0]))
            self._loaded = latest
        return self._host.generate(requests)
