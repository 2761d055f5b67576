"""Placing the training loop on Ray Train. Import this inside `cluster()`."""

import logging
import os
import tempfile
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch
import torch.distributed as dist
from pyarrow.fs import FSSpecHandler, PyFileSystem
from ray.util.queue import Empty, Queue

from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime import storage
from sc_ray.runtime.cluster import Cluster
from sc_ray.runtime.errors import UserError
from sc_ray.training.job import Event, Job

_WAIT_SECONDS = 4 * 3600  # Workers wait for each other through a whole dev evaluation.


def train_on_ray(
    job: Job, cluster: Cluster, generation: GenerationSettings, on_event: Callable[[Event], None]
) -> None:
    """Train, and hand each event to `on_event` in this process."""
    workers = job.settings.workers or max(1, cluster.gpus)
    if cluster.gpus and workers > cluster.gpus:
        raise UserError(f"sft.workers is {workers}, but there are {cluster.gpus} GPUs. Lower it.")
    if workers > cluster.cpus + cluster.embedded:
        raise UserError(f"sft.workers is {workers}, but there are {cluster.cpus} CPUs. Lower it.")
    # vLLM gets the GPUs that training leaves. With none, the workers' own models judge the dev pairs.
    actors = cluster.gpus - workers if cluster.gpus else 1
    if not generation.uses_vllm(when_auto=cluster.gpus > workers):
        return _fit(job, cluster, workers, None, on_event)
    if not actors:
        raise UserError(
            f"generation.engine is vllm, but training takes all {cluster.gpus} GPUs. "
            "Lower sft.workers, or set generation.engine to auto."
        )
    from sc_ray.model.vllm_actors import vllm_actors

    rank = job.settings.lora_rank * job.settings.train_language
    with vllm_actors(actors, cluster.gpus > 0, job.weights, rank, generation) as host:
        return _fit(job, cluster, workers, host, on_event)


def _fit(job: Job, cluster: Cluster, workers: int, host: object, on_event: Callable[[Event], None]) -> None:
    node_cpus = int(max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]))
    cpus = 1 if cluster.gpus else max(1, min(node_cpus, cluster.cpus) // workers)
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    events = Queue(actor_options={"num_cpus": 0})
    system, path = storage.filesystem(job.folder)
    name = f"ray-train-{uuid.uuid4().hex[:8]}"  # Ray Train would resume any earlier run of the same name.
    failures: list[Exception] = []
    stopping = threading.Event()
    listener = threading.Thread(target=_listen, args=(events, on_event, stopping, failures), daemon=True)
    listener.start()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = ray.train.torch.TorchTrainer(
            _work,
            train_loop_config={"job": ray.put(job), "events": events, "threads": cpus, "host": host},
            torch_config=(
                _FileMeeting(timeout_s=_WAIT_SECONDS, path=f"{scratch}/meeting")
                if cluster.embedded
                else ray.train.torch.TorchConfig(timeout_s=_WAIT_SECONDS)
            ),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=cluster.gpus > 0, resources_per_worker={"CPU": cpus}
            ),
            run_config=ray.train.RunConfig(
                name=name, storage_path=path, storage_filesystem=PyFileSystem(FSSpecHandler(system))
            ),
        )
        try:
            trainer.fit()
            events.put(None)
            listener.join()
        except SystemExit as error:  # Ray Train answers Ctrl-C with an exit that reports success.
            raise KeyboardInterrupt from error
        except ray.train.TrainingFailedError as error:
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, UserError):
                    raise UserError(str(cause)) from error
            if not failures:
                raise
        finally:
            storage.remove(f"{job.folder}/{name}")
            stopping.set()
            listener.join(timeout=3)
    if failures:
        raise failures[0]


def _listen(
    events: Queue, on_event: Callable[[Event], None], stopping: threading.Event, failures: list[Exception]
) -> None:
    try:
        while not stopping.is_set():
            with suppress(Empty):
                if (event := events.get(timeout=0.5)) is None:
                    return
                on_event(event)
    except Exception as error:
        failures.append(error)
        events.shutdown(
            force=True
        )  # The workers fail at their next report, rather than train on for nothing.


def _work(config: dict[str, Any]) -> None:
    from sc_ray.training.loop import train

    torch.set_num_threads(config["threads"])
    train(ray.get(config["job"]), ray.train.torch.get_device(), config["events"].put, config["host"])


@dataclass
class _FileMeeting(ray.train.torch.TorchConfig):
    """Workers of an embedded Ray meet through a file. Torch's usual server listens on every interface."""

    path: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(ray.train.backend.Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join, backend_config.path, backend_config.timeout_s)


def _join(path: str, timeout_seconds: int) -> None:
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    device = ray.train.torch.get_device()
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(device.index or 0))
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        init_method=f"file://{path}",
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=timeout_seconds),
    )
