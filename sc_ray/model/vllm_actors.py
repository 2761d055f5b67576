"""vLLM hosts as Ray actors, on any nodes of the cluster. Import this inside `cluster()`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from sc_ray.model.adapter import Adapter
from sc_ray.model.base import Weights
from sc_ray.model.generation import Generation
from sc_ray.model.settings import GenerationSettings
from sc_ray.model.vllm_host import Request, VllmHost
from sc_ray.runtime.errors import UserError


@dataclass(frozen=True)
class Actors:
    """One host to its callers. It can be sent to other workers."""

    handles: list[Any]

    def swap(self, adapter: Adapter) -> None:
        shared = ray.put(adapter)  # Through the object store, so nodes need no shared disk.
        ray.get([handle.swap.remote(shared) for handle in self.handles])

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        """Neighbours go to the same actor, so that replies to one prompt share its cached prefix."""
        size = -(-len(requests) // len(self.handles))
        calls = [
            handle.generate.remote(requests[number * size : (number + 1) * size])
            for number, handle in enumerate(self.handles)
        ]
        return [generation for part in ray.get(calls) for generation in part]


@contextmanager
def vllm_actors(
    count: int, on_gpu: bool, weights: Weights, lora_rank: int, settings: GenerationSettings
) -> Iterator[Actors]:
    """The arguments after `on_gpu` are those of `VllmHost`."""
    host: Any = ray.remote(VllmHost)
    host = host.options(num_cpus=0, num_gpus=int(on_gpu))
    actors = Actors([host.remote(weights, lora_rank, settings) for _ in range(count)])
    try:
        _await_start(actors)
        yield actors
    finally:
        for handle in actors.handles:
            ray.kill(handle)


def _await_start(actors: Actors) -> None:
    try:
        ray.get([handle.__ray_ready__.remote() for handle in actors.handles])
    except ray.exceptions.RayActorError as error:
        cause = str(error).strip().splitlines()[-1].rpartition("UserError: ")[2]
        raise UserError(
            f"vLLM did not start: {cause}\nCorrect that, or set generation.engine=transformers."
        ) from error
