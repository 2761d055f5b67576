"""Where a training's workers, teachers and vLLM actors go. It is a pure function of the cluster's size."""

import math
from dataclasses import dataclass
from typing import Literal

from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.cluster import Cluster, Seats
from sc_ray.runtime.words import counted
from sc_ray.training.settings import OpdSettings, PlacementSettings, TrainSettings

Vllm = Literal["never", "if_room", "always"]
# Ray packs fractions tightly, and counts a node's GPUs as one number. This part is so large that a node of
# up to 16 GPUs gets one bundle on each, which leaves each room for exactly one worker.
_HELPERS_PART, _WORKERS_PART = 0.96, 0.04
_NONE = Seats((), 0)


@dataclass(frozen=True)
class Plan:
    workers: int
    worker_cpus: int
    worker_gpus: float
    bundles: tuple[float, ...]
    """The part of a GPU that each bundle of the helpers' placement group holds."""
    teachers: tuple[Seats, ...]
    generation: Seats

    @property
    def gpus(self) -> int:
        return len(self.bundles) + self.workers * (self.worker_gpus == 1)

    @property
    def is_shared(self) -> bool:
        return 0 < self.worker_gpus < 1

    def __str__(self) -> str:
        parts = [counted(self.workers, "training worker")]
        parts += [f"{counted(len(seats.bundles), 'actor')} of teacher {n}" for n, seats in self._teachers()]
        parts += [counted(len(self.generation.bundles), "vLLM actor")] * bool(self.generation.bundles)
        gpus = counted(self.gpus, "shared GPU" if self.is_shared else "GPU")
        return f"{', '.join(parts)} on {gpus if self.gpus else 'CPUs'}"

    def _teachers(self) -> enumerate[Seats]:
        return enumerate(self.teachers, 1)

    def missing(self, cpus: int, gpus: int) -> str:
        """What these resources lack, in words. Empty if they are enough."""
        short = {"more GPU": self.gpus - gpus, "more CPU": self.workers * self.worker_cpus - cpus}
        return " and ".join(counted(number, name) for name, number in short.items() if number > 0)


def vllm_use(generation: GenerationSettings) -> Vllm:
    if not generation.uses_vllm(when_auto=True):
        return "never"
    return "always" if generation.engine == "vllm" else "if_room"


def plan_after_loss(
    cluster: Cluster, settings: TrainSettings, placement: PlacementSettings, vllm: Vllm
) -> Plan:
    """With as many workers as still fit. If none does, the whole plan, for a cluster that will grow."""
    whole = plan(cluster, settings, placement, vllm)
    present = placement.model_copy(update={"gpus": None})
    counts = [settings.workers, *range(whole.workers - 1, 0, -1)]
    smaller = (plan(cluster, settings.model_copy(update={"workers": n}), present, vllm) for n in counts)
    fitting = (each for each in smaller if not each.missing(cluster.cpus, cluster.gpus))
    return next((each for each in fitting if bool(each.gpus) == bool(whole.gpus)), whole)


def plan(cluster: Cluster, settings: TrainSettings, placement: PlacementSettings, vllm: Vllm) -> Plan:
    """The helpers get their GPUs first, and the workers take the rest. It may need more than there is."""
    replicas = (
        [teacher.replicas for teacher in settings.teachers] if isinstance(settings, OpdSettings) else []
    )
    workers, gpus = settings.workers, placement.gpus or cluster.gpus
    asked = 0 if vllm == "never" else placement.vllm_actors or int(vllm == "always")
    gains = asked > 0 or (vllm != "never" and settings.stage != "sft")  # SFT generates only to judge dev.

    if not gpus:  # Helpers and workers take turns, so they use the same cores.
        workers = workers or 1
        *teachers, generation = (Seats((0,) * count, 0) for count in [*replicas, asked])
        cpus = max(1, min(cluster.node_cpus, cluster.cpus) // workers)
        return Plan(workers, cpus, 0, (), tuple(teachers), generation)

    if placement.share_gpus and (kinds := len(replicas) + gains):
        everywhere = Seats(tuple(range(max(gpus, cluster.gpus, workers or 0))), _HELPERS_PART / kinds)
        bundles, teachers = (_HELPERS_PART,) * len(everywhere.bundles), [everywhere] * len(replicas)
        return Plan(
            workers or gpus, 1, _WORKERS_PART, bundles, tuple(teachers), everywhere if gains else _NONE
        )

    left = gpus - sum(replicas)
    spare = left - workers if workers else min(left - 1, math.ceil(left / 4)) * gains
    actors = asked if vllm == "never" or placement.vllm_actors else max(asked, spare)
    seats, taken = [], 0
    for count in [*replicas, actors]:
        seats.append(Seats(tuple(range(taken, taken + count)), 1))
        taken += count
    return Plan(workers or max(1, gpus - taken), 1, 1, (1,) * taken, tuple(seats[:-1]), seats[-1])


def ways_out(planned: Plan, settings: TrainSettings, placement: PlacementSettings) -> str:
    """What would make a plan that does not fit smaller."""
    is_apart, stage = not planned.is_shared, settings.stage
    ways = {
        "Add nodes": True,
        f"lower {stage}.workers": planned.workers > 1,
        "lower placement.gpus": placement.gpus,
        "lower the teachers' replicas": is_apart
        and any(len(seats.bundles) > 1 for seats in planned.teachers),
        "lower placement.vllm_actors": is_apart and len(planned.generation.bundles) > 1,
        "set generation.engine=transformers": is_apart and planned.bundles and planned.generation.bundles,
        "set placement.share_gpus=true": is_apart and planned.bundles,
    }
    return ", or ".join(way for way, helps in ways.items() if helps) + "."
