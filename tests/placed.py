"""Distillation on a cluster of three declared GPUs, which gains a node with three more and then loses it."""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import ray

from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.actors import pool
from sc_ray.runtime.cluster import cluster
from sc_ray.runtime.errors import UserError
from sc_ray.training.job import Started
from sc_ray.training.placement import plan
from sc_ray.training.reserving import helpers, reserved, worker_resources
from sc_ray.training.settings import PlacementSettings
from sc_ray.training.workers import train_on_ray
from tests.island import add_node
from tests.jobs import opd_job


@contextmanager
def placed(job, **options):
    with cluster() as resources:
        planned = plan(resources, job.settings, placement := PlacementSettings(**options), "never")
        with reserved(planned, resources, job.settings, placement) as (site, hand_over):
            hand_over()
            yield planned, site


def inside(actors, look):
    return ray.get([handle.__ray_call__.remote(look) for handle in actors.handles])


def gpu(_=None):
    return ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids()


def distil_while_the_cluster_grows_and_a_teacher_dies(job):
    with pytest.raises(UserError, match=r"on 4 GPUs. After 1 s of waiting, it needs 1 more GPU than"):
        ExitStack().enter_context(placed(job, wait_seconds=1))
    nodes = []
    threading.Timer(1, lambda: nodes.append(add_node("--num-cpus=3", "--num-gpus=3"))).start()
    with placed(job) as (spread, site), helpers(job, spread, site, GenerationSettings()) as started:
        first, second = (teacher.pool for teacher in started["teachers"])
        assert inside(first, gpu) != inside(second, gpu)
        [pid] = inside(first, lambda _: os.getpid())

        def kill(event):
            if isinstance(event, Started):
                os.kill(pid, signal.SIGKILL)

        train_on_ray(job, spread, False, started, kill)
        [(new_pid, has_taught)] = inside(first, lambda actor: (os.getpid(), "_held" in vars(actor)))
        assert new_pid != pid and has_taught
    return nodes[0]


def share_every_gpu_and_lose_a_node(job, node):
    with (
        placed(job, share_gpus=True, wait_seconds=10) as (shared, site),
        pool("Teacher 1", dict, shared.teachers[0], site) as teacher,
    ):
        group = ray.util.placement_group([worker_resources(shared)] * 6)  # As Ray Train asks.
        where = ray.remote(num_gpus=shared.worker_gpus)(gpu).options
        workers = [where(placement_group=group, placement_group_bundle_index=n).remote() for n in range(6)]
        assert len(set(inside(teacher, gpu))) == 6
        assert set(inside(teacher, gpu)) == set(ray.get(workers))
        node.terminate()
        while sum(each["Alive"] for each in ray.nodes()) > 1:
            time.sleep(0.2)
        with pytest.raises(UserError, match="A node was lost, and Teacher 1 found no other GPU in 10 s"):
            teacher.map("fromkeys", range(6))


if __name__ == "__main__":
    base, qwen3, folder = sys.argv[1:]
    with cluster():
        job = opd_job(Path(folder), base, Weights(base), Weights(qwen3), epochs=3, workers=2)
        share_every_gpu_and_lose_a_node(job, distil_while_the_cluster_grows_and_a_teacher_dies(job))
