"""The Serve application: an HTTP front, and a deployment for each judge. Import this inside `cluster()`."""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import ray
from cachetools import TTLCache, cached
from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.context import _get_global_client
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle
from ray.serve.schema import DeploymentStatusOverview, ReplicaState

from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge
from sc_ray.judges.profile import Profile
from sc_ray.runtime.cluster import Cluster
from sc_ray.serving.access import key_digest
from sc_ray.serving.api import build_api
from sc_ray.serving.plan import Plan, plans_for
from sc_ray.serving.replica import Answer, Replica
from sc_ray.serving.settings import ServeSettings

_STATUS_SECONDS = 0.5
_ANSWERING = (ReplicaState.RUNNING, ReplicaState.PENDING_MIGRATION)
_FRONT_REQUESTS = 4096
_COMMON: dict[str, Any] = {
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.5,
    "graceful_shutdown_timeout_s": 1800,  # A replica that is being replaced finishes what it has.
    "max_constructor_retry_count": 3,
}


@cached(TTLCache(1, _STATUS_SECONDS), lock=threading.Lock())
def _deployments() -> dict[str, DeploymentStatusOverview]:
    """From Serve's controller. A replica that is full would answer no question until its batch ends."""
    return serve.status().applications[serve.get_replica_context().app_name].deployments


@dataclass
class _Pool:
    handle: DeploymentHandle
    profile: Profile

    async def answer(self, row: Pair | Item, verdicts_only: bool) -> Answer:
        """A request outlives one replica's death. After two it may be the cause."""
        try:
            for _ in range(2):
                with suppress(RayActorError):
                    return await self.handle.answer.remote(row, verdicts_only)
        except BackPressureError:
            return Answer(503, "The judge is overloaded. Try again.")
        except DeploymentUnavailableError:
            return Answer(503, "The judge failed to load. See `serve status`.")
        return Answer(500, "Two replicas died with this request open. They may have run out of memory.")

    async def replicas(self) -> int:
        status = (await asyncio.to_thread(_deployments)).get(self.handle.deployment_name)
        return sum(status.replica_states.get(state, 0) for state in _ANSWERING) if status else 0

    async def loaded(self) -> None:
        """Returns once this version of the judge answers."""
        while True:
            with suppress(RayActorError, BackPressureError, DeploymentUnavailableError):
                if await self.handle.version.remote() == self.profile.version:
                    return
            await asyncio.sleep(_STATUS_SECONDS)


@serve.deployment(
    name="front",
    max_ongoing_requests=_FRONT_REQUESTS,
    max_queued_requests=_FRONT_REQUESTS,
    backpressure_config={"retry_after_s": 2},
    max_surge_percent=100,
    ray_actor_options={"num_cpus": 0},
    **_COMMON,
)
@serve.ingress()
class Front:
    async def __init__(self, judges: dict[str, tuple[DeploymentHandle, Profile]], key_digest: str) -> None:  # type: ignore[misc]
        """An earlier front goes on until this returns, so the list of judges is of those that answer."""
        pools = {name: _Pool(*each) for name, each in judges.items()}
        self._api = build_api(pools, key_digest)
        await asyncio.gather(*(pool.loaded() for pool in pools.values()))

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api


def address() -> tuple[str, int]:
    """Where the cluster's Serve listens."""
    http = _get_global_client().http_config  # type: ignore[union-attr]
    return http.host or "0.0.0.0", http.port


def application(judges: Mapping[str, Judge], cluster: Cluster, settings: ServeSettings) -> serve.Application:
    """Judges travel to their replicas whole, so the cluster need not reach their folders."""
    digest = key_digest(address()[0])
    plans = plans_for(judges, cluster, settings, ray.available_resources().get("GPU", 0))
    deployed = {name: _deployed(name, plan, settings) for name, plan in plans.items()}
    return Front.bind(deployed, digest)  # type: ignore[attr-defined]


def _deployed(name: str, plan: Plan, settings: ServeSettings) -> tuple[serve.Application, Profile]:
    # Ray shows every GPU to an actor that asks for none, and its measures would load beside vLLM.
    hidden = {} if plan.gpus else {"runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": ""}}}
    deployment = serve.deployment(
        Replica,
        name=f"judge-{quote(name, safe='')}",
        ray_actor_options={"num_cpus": plan.cpus, "num_gpus": plan.gpus, **hidden},
        max_ongoing_requests=2 * plan.batch,  # The next batch gathers while one runs.
        max_queued_requests=settings.max_waiting,
        max_surge_percent=int(plan.overlaps),  # It rounds up to one replica.
        autoscaling_config={
            "min_replicas": plan.replicas[0],
            "max_replicas": plan.replicas[1],
            "target_ongoing_requests": plan.batch,
            "look_back_period_s": 15,
            "upscale_delay_s": 10,
            "downscale_delay_s": 300,
        },
        **_COMMON,
    )
    # With a version, `serve.run` leaves an unchanged judge's replicas alone. `serve deploy` sets its own.
    profile = plan.judge.profile
    versioned = deployment.options(version=profile.version, _internal=True)
    return versioned.bind(plan.judge, plan.batch, plan.threads), profile
