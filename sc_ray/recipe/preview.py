"""What a run will need: the functions behind `run --dry-run` and `fetch`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from sc_ray.data.predictions import Files
from sc_ray.data.study import read_study
from sc_ray.judges.trained import VLLM_BATCH_PAIRS
from sc_ray.measures.catalogue import MEASURES
from sc_ray.measures.measurer import analyser
from sc_ray.model.base import base_folder
from sc_ray.recipe.config import Config, load_config
from sc_ray.recipe.run import planned_stages
from sc_ray.recipe.sources import base_of
from sc_ray.reports.report import Report
from sc_ray.runtime.cluster import Cluster, cluster, has_cluster
from sc_ray.runtime.progress import note
from sc_ray.runtime.storage import Location
from sc_ray.training.placement import plan, vllm_use
from sc_ray.training.settings import BASE


@dataclass(frozen=True)
class StagePlan:
    name: str
    placement: str = ""
    gigabytes: dict[str, float] | None = None
    """An estimate for the GPU of each kind of actor."""


@dataclass(frozen=True)
class Preview:
    pairs: dict[str, int]
    stages: list[StagePlan]
    serving_gigabytes: float | None


def preview(
    config: Location,
    pairs: Location,
    votes: Location,
    labels: Files | None = None,
    overrides: Sequence[str] = (),
) -> Preview:
    """The run's stages, where each training would go, and estimates of GPU memory. Nothing is written."""
    settings = load_config(config, overrides)
    report = Report(
        pairs=read_study(pairs, votes, settings.tables).pairs.split.value_counts().to_dict(), notes=[]
    )
    names = planned_stages(settings, labels, None, report)
    if not set(names) & set(settings.trainings):
        return Preview(report.pairs, list(map(StagePlan, names)), None)
    from sc_ray.training.memory import Sizes

    sizes, resources = cache(lambda name: Sizes.of(base_of(settings, name))), _resources()
    serving = sizes(BASE).serving(VLLM_BATCH_PAIRS) / 1e9

    def training(name: str) -> StagePlan:
        own = settings.training(name)
        placed = plan(resources, own, settings.placement, vllm_use(settings.generation))
        teachers = [sizes(item.model) for item in settings.opd.teachers if name == "opd"]
        needs = {"worker": sizes(BASE).training(own, placed.workers, teachers) / 1e9}
        needs |= {f"teacher {number}": each.teaching() / 1e9 for number, each in enumerate(teachers, 1)}
        return StagePlan(name, str(placed), needs | ({"vLLM": serving} if placed.generation.bundles else {}))

    stages = [training(name) if name in settings.trainings else StagePlan(name) for name in names]
    return Preview(report.pairs, stages, serving)


def _resources() -> Cluster:
    if has_cluster():
        with cluster() as resources:
            return resources
    import torch

    cores = len(os.sched_getaffinity(0))
    return Cluster(cores, torch.cuda.device_count(), cores, embedded=True)


def fetch(config: Location | None = None, overrides: Sequence[str] = ()) -> list[str]:
    """Put every model that a run of this config loads into this machine's caches. Returns their names."""
    settings = load_config(config, overrides)
    measures = settings.measure.measures if "measure" in settings.stages else ()
    analyses, bases = list(dict.fromkeys(MEASURES[name].analysis.name for name in measures)), _bases(settings)
    for name in analyses:
        note(f"Fetching the models of {name}.")
        analyser(name)
        analyser.cache_clear()
    for name in bases:
        note(f"Fetching {name}.")
        base_folder(name)
    return [*analyses, *bases]


def _bases(config: Config) -> list[str]:
    return list(dict.fromkeys(base_of(config, name) for name in [BASE, *config.teachers] if config.trainings))
