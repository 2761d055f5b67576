"""Reserving a plan's resources, and starting its teachers and vLLM. Import this inside `cluster()`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.util import placement_group, remove_placement_group
from ray.util.placement_group import PlacementGroup

from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.actors import Pool, Site, pool
from sc_ray.runtime.cluster import Cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.progress import note
from sc_ray.training.job import Job
from sc_ray.training.placement import Plan, ways_out
from sc_ray.training.settings import OpdSettings, PlacementSettings, TrainSettings


@contextmanager
def reserved(
    plan: Plan, cluster: Cluster, settings: TrainSettings, placement: PlacementSettings
) -> Iterator[tuple[Site, Callable[[], None]]]:
    """Hold the plan's resources. Yields the helpers' site, and what hands the workers' back for Ray Train.

    Ray Train accepts no placement group but its own, and would wait for that without end.
    """
    need, advice = f"{settings.stage} is planned as {plan}", ways_out(plan, settings, placement)
    wait_seconds = placement.wait_seconds
    if missing := plan.missing(cluster.cpus + cluster.embedded, cluster.gpus):
        if cluster.embedded:
            raise UserError(f"{need}, which needs {missing} than this machine has. {advice}")
        note(f"Waiting up to {wait_seconds:g} s for {missing}.")
    deadline = time.monotonic() + wait_seconds
    with ExitStack() as held, ExitStack() as for_workers:
        helpers = _group([{"GPU": part} for part in plan.bundles], held) if plan.bundles else None
        if plan.is_shared:  # Otherwise both are asked for at once, so that an autoscaler sees all the demand.
            _await(helpers, deadline)
        workers = _group([worker_resources(plan)] * plan.workers, for_workers)
        if _await(helpers, deadline) and _await(workers, deadline):
            yield Site(helpers, plan.worker_cpus, wait_seconds), for_workers.close
            return
    time.sleep(1)  # Until Ray counts what was just given back.
    free = ray.available_resources()
    missing = plan.missing(int(free.get("CPU", 0)), int(free.get("GPU", 0)))
    reason = f"it needs {missing} than are free" if missing else "no node has all that a worker needs free"
    raise UserError(f"{need}. After {wait_seconds:g} s of waiting, {reason}. {advice}")


def worker_resources(plan: Plan) -> dict[str, float]:
    return {"CPU": plan.worker_cpus} | ({"GPU": plan.worker_gpus} if plan.worker_gpus else {})


def _group(bundles: list[dict[str, float]], stack: ExitStack) -> PlacementGroup:
    group = placement_group(bundles)
    stack.callback(remove_placement_group, group)
    return group


def _await(group: PlacementGroup | None, deadline: float) -> bool:
    while group and not group.wait(1):  # A second at a time, so that Ctrl-C is heard.
        if time.monotonic() > deadline:
            return False
    return True


@dataclass(frozen=True)
class _PooledTeacher:
    pool: Pool

    def head(self) -> Any:
        return self.pool.call("head")

    def faults(self, lessons: Sequence[Any]) -> list[str]:
        return self.pool.map("faults", lessons)

    def states(self, attempts: Sequence[Any]) -> list[Any]:
        return self.pool.map("states", attempts)


@contextmanager
def helpers(job: Job, plan: Plan, site: Site, generation: GenerationSettings) -> Iterator[dict[str, Any]]:
    """The loop's `host` and `teachers`."""
    with ExitStack() as stack:
        host, teachers, settings = None, [], job.settings
        if plan.generation.bundles:  # First, as vLLM measures its GPU's free memory while it starts.
            from sc_ray.model.vllm_actors import vllm_actors

            sharers = len(plan.teachers) + 2 if plan.is_shared else 1
            own = generation.model_copy(
                update={"gpu_memory_fraction": generation.gpu_memory_fraction / sharers}
            )
            rank = settings.lora_rank * settings.train_language
            host = stack.enter_context(vllm_actors(plan.generation, site, job.weights, rank, own))
        if isinstance(settings, OpdSettings):
            from sc_ray.training.teacher import LoadedTeacher

            for number, (model, seats) in enumerate(zip(job.teachers, plan.teachers, strict=True), 1):
                build = partial(LoadedTeacher, model, job.weights.base, settings, job.store)
                teachers.append(stack.enter_context(pool(f"Teacher {number}", build, seats, site)))
        for teacher in teachers:
            teacher.await_start("Correct that, or change opd.teachers.")
        yield {"host": host, "teachers": list(map(_PooledTeacher, teachers))}
