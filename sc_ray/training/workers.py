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
from ray._common.network_utils import build_address
from ray.exceptions import RayActorError
from ray.train._internal.utils import get_address_and_port
from ray.util.queue import Empty, Queue

from sc_ray.runtime import storage
from sc_ray.runtime.actors import here
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import default_device
from sc_ray.training.group import gathered
from sc_ray.training.job import Event, Job
from sc_ray.training.placement import Plan
from sc_ray.training.reserving import worker_resources

_WAIT_SECONDS = 4 * 3600  # Workers wait for each other through a whole dev evaluation.


class WorkerLost(UserError):
    pass


def train_on_ray(
    job: Job, plan: Plan, embedded: bool, helpers: dict[str, Any], on_event: Callable[[Event], None]
) -> None:
    """Train, and hand each event to `on_event` in this process."""
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    events = Queue(actor_options=here())
    system, path = storage.filesystem(job.folder)
    name = f"ray-train-{uuid.uuid4().hex[:8]}"  # Ray Train would resume any earlier run of the same name.
    failures: list[Exception] = []
    stopping = threading.Event()
    listener = threading.Thread(target=_listen, args=(events, on_event, stopping, failures), daemon=True)
    listener.start()
    with tempfile.TemporaryDirectory() as scratch:
        trainer = ray.train.torch.TorchTrainer(
            _work,
            train_loop_config={
                "job": ray.put(job),
                "events": events,
                "threads": plan.worker_cpus,
                "helpers": helpers,
            },
            torch_config=_Meeting(timeout_s=_WAIT_SECONDS, path=f"{scratch}/meeting" if embedded else ""),
            scaling_config=ray.train.ScalingConfig(
                num_workers=plan.workers, use_gpu=plan.gpus > 0, resources_per_worker=worker_resources(plan)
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
            for cause in (causes := getattr(error, "worker_failures", {}).values()):
                if isinstance(cause, UserError):
                    raise UserError(str(cause)) from error
            if any(
                isinstance(getattr(cause, "health_check_failure", None), RayActorError) for cause in causes
            ):
                raise WorkerLost(
                    "A training worker died. It may lack memory, or its node was lost. "
                    "The same command resumes from the last checkpoint."
                ) from error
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

    node = ray.get_runtime_context().get_node_id()
    seats = gathered({dist.get_rank(): [(node, gpu) for gpu in ray.get_gpu_ids()]})
    if len(gpus := [gpu for own in seats.values() for gpu in own]) > len(set(gpus)):
        raise UserError(
            "The cluster grew past the plan, so two workers got one GPU. Run the same command again."
        )
    torch.set_num_threads(config["threads"])
    train(ray.get(config["job"]), default_device(), config["events"].put, **config["helpers"])


@dataclass
class _Meeting(ray.train.torch.TorchConfig):
    """Workers of an embedded Ray meet through a file. Torch's usual server listens on every interface."""

    path: str = ""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(ray.train.backend.Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        path = backend_config.path
        place = f"file://{path}" if path else worker_group.execute_single(0, _free_address)
        worker_group.execute(_join, place, backend_config.timeout_s)


def _free_address() -> str:
    address, port = get_address_and_port()
    return f"tcp://{build_address(address, port)}"


def _join(place: str, timeout_seconds: int) -> None:
    context, has_cuda = ray.train.get_context(), torch.cuda.is_available()
    rank, size = context.get_world_rank(), context.get_world_size()
    index = ray.train.torch.get_device().index if has_cuda else None
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(index or 0))
    dist.init_process_group(
        "gloo" if index is None else "nccl",
        init_method=place,
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=timeout_seconds),
    )
