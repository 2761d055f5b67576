"""Where each judge runs, and how far it may grow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil

from sc_ray.judges.hosted.judge import HostedJudge
from sc_ray.judges.judge import Judge
from sc_ray.judges.trained import BATCH_PAIRS, VLLM_BATCH_PAIRS, TrainedJudge
from sc_ray.model.base import PRESETS
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.cluster import Cluster
from sc_ray.runtime.errors import UserError
from sc_ray.serving.settings import ServeSettings

_MEASURE_THREADS, _MODEL_THREADS = 2, 8
_MEASURED_BATCH = 4
"""Measures run a clip at a time. A batch only shares its references, and its answers wait for the last."""


@dataclass(frozen=True)
class Plan:
    judge: Judge
    batch: int
    replicas: tuple[int, int]
    """The fewest and the most."""
    threads: int
    cpus: int
    gpus: float = 0
    overlaps: bool = True
    """There is room to load its replacement while it still answers."""


def plans_for(
    judges: Mapping[str, Judge], cluster: Cluster, settings: ServeSettings, free_gpus: float
) -> dict[str, Plan]:
    gpus, reserved = settings.gpus or cluster.gpus, 0 if cluster.embedded else settings.cpus_per_replica or 0
    spare = free_gpus + max(0, gpus - cluster.gpus)
    trained = sum(isinstance(judge, TrainedJudge) for judge in judges.values())

    def replicas(room: int) -> tuple[int, int]:
        return settings.min_replicas, settings.max_replicas or max(settings.min_replicas, room)

    def on_cpus(judge: Judge, batch: int, most_threads: int) -> Plan:
        threads = settings.cpus_per_replica or max(1, min(cluster.node_cpus, cluster.cpus, most_threads))
        return Plan(judge, batch, replicas(cluster.cpus // threads // len(judges)), threads, reserved)

    def for_trained(judge: TrainedJudge) -> Plan:
        plan = on_cpus(judge, BATCH_PAIRS, _MODEL_THREADS)
        if not gpus:  # A second copy of a large model may not fit in memory.
            return plan if judge.card.base in PRESETS else replace(plan, replicas=replicas(1))
        if gpus < trained:  # Each vLLM would claim most of the GPU that they share.
            if judge.generation.engine == "vllm":
                raise UserError(f"On vLLM each trained judge needs a GPU, and there are {gpus}. Serve fewer.")
            plain, share = GenerationSettings(engine="transformers"), 1 / ceil(trained / gpus)
            return replace(
                plan,
                judge=replace(judge, generation=plain),
                replicas=(1, 1),
                gpus=share,
                overlaps=spare >= share,
            )
        counts = replicas((gpus - 1) // trained)  # One GPU is kept free for replacements.
        batch = VLLM_BATCH_PAIRS if judge.generation.uses_vllm(when_auto=True) else BATCH_PAIRS
        return replace(plan, batch=batch, replicas=counts, gpus=1, overlaps=spare >= 1)

    def plan_for(judge: Judge) -> Plan:
        if isinstance(judge, TrainedJudge):
            return for_trained(judge)
        if isinstance(judge, HostedJudge):  # A second replica would double the limits on rate and cost.
            return replace(on_cpus(judge, BATCH_PAIRS, _MEASURE_THREADS), replicas=(1, 1))
        return on_cpus(judge, _MEASURED_BATCH, _MEASURE_THREADS)

    return {name: plan_for(judge) for name, judge in judges.items()}
