"""Distillation on a cluster of one declared GPU, which gains a node with two more and then loses it."""

import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import ray

from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.actors import pool
from sc_ray.runtime.cluster import cluster
from sc_ray.runtime.errors import UserError
from sc_ray.training.helpers import helpers, reserved, worker_resources
from sc_ray.training.job import Started
from sc_ray.training.placement import plan
from sc_ray.training.settings import PlacementSettings
from sc_ray.training.workers import train_on_ray
from tests.island import add_node
from tests.jobs import opd_job


def planned(job, **placement):
    with cluster() as resources:
        return plan(resources, job.settings, PlacementSettings(**placement), "never"), resources


def inside(actors, look):
    return ray.get([handle.__ray_call__.remote(look) for handle in actors.handles])


def gpu(_=None):
    return ray.get_runtime_context().get_node_id(), *ray.get_gpu_ids()


def distil_while_the_cluster_grows_and_a_teacher_dies(job):
    with pytest.raises(
        UserError, match=r"on 3 GPUs. After 1 s of waiting, it needs 2 more GPUs than are free"
    ):
        ExitStack().enter_context(reserved(*planned(job), "opd", 1))
    nodes, (spread, small) = [], planned(job)
    threading.Timer(1, lambda: nodes.append(add_node("--num-cpus=2", "--num-gpus=2"))).start()
    with (
        reserved(spread, small, "opd", 120) as site,
        helpers(job, spread, site, GenerationSettings()) as started,
    ):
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
    shared, resources = planned(job, share_gpus=True)
    with (
        reserved(shared, resources, "opd", 5) as site,
        pool("Teacher 1", dict, shared.teachers[0], site) as first,
        pool("Teacher 2", dict, shared.teachers[1], site) as second,
    ):
        group = ray.util.placement_group([worker_resources(shared)] * shared.workers)  # As Ray Train asks.
        where = ray.remote(num_gpus=shared.worker_gpus)(gpu)
        workers = [
            where.options(placement_group=group, placement_group_bundle_index=n).remote() for n in range(3)
        ]
        assert len(set(inside(first, gpu))) == 3
        assert set(inside(first, gpu)) == set(inside(second, gpu)) == set(ray.get(workers))
        node.terminate()
        while sum(each["Alive"] for each in ray.nodes()) > 1:
            time.sleep(0.2)
        with pytest.raises(UserError, match="A node was lost, and Teacher 1 found no other GPU in 5 s"):
            first.map("fromkeys", [1, 2, 3])


if __name__ == "__main__":
    base, qwen3, folder = sys.argv[1:]
    with cluster():
        job = opd_job(Path(folder), base, Weights(base), Weights(qwen3), epochs=3)
        share_every_gpu_and_lose_a_node(job, distil_while_the_cluster_grows_and_a_teacher_dies(job))
