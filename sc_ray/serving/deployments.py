"""The Serve application: an HTTP front, and a deployment for each judge. Import this inside `cluster()`."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.context import _get_global_client
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge
from sc_ray.runtime.cluster import Cluster
from sc_ray.serving.access import key_digest
from sc_ray.serving.api import build_api
from sc_ray.serving.plan import Plan, plans_for
from sc_ray.serving.replica import Answer, Replica, State
from sc_ray.serving.settings import ServeSettings

_STATE_SECONDS = 5
_FRONT_REQUESTS = 4096
_COMMON: dict[str, Any] = {
    "logging_config": {"enable_access_log": False, "log_level": "WARNING"},
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.5,
    "graceful_shutdown_timeout_s": 1800,  # A replica that is being replaced finishes what it has.
    "max_constructor_retry_count": 3,
}


@dataclass(frozen=True)
class _Pool:
    handle: DeploymentHandle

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

    async def states(self) -> list[State]:
        with suppress(DeploymentUnavailableError, TimeoutError):
            async with asyncio.timeout(_STATE_SECONDS):
                states = await self.handle.broadcast("state").results_async(return_exceptions=True)
            return [state for state in states if isinstance(state, State)]
        return []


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
    def __init__(self, handles: dict[str, DeploymentHandle], key_digest: str) -> None:
        self._api = build_api({name: _Pool(handle) for name, handle in handles.items()}, key_digest)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._api


def address() -> tuple[str, int]:
    """Where the cluster's Serve listens."""
    http = _get_global_client().http_config  # type: ignore[union-attr]
    return http.host or "0.0.0.0", http.port


def application(judges: Mapping[str, Judge], cluster: Cluster, settings: ServeSettings) -> serve.Application:
    """Judges travel to their replicas whole, so the cluster need not reach their folders."""
    digest = key_digest(address()[0])
    handles = {
        name: _deployed(name, plan, settings) for name, plan in plans_for(judges, cluster, settings).items()
    }
    return Front.bind(handles, digest)  # type: ignore[attr-defined]


def _deployed(name: str, plan: Plan, settings: ServeSettings) -> serve.Application:
    deployment = serve.deployment(
        Replica,
        name=f"judge-{quote(name, safe='')}",
        ray_actor_options={"num_cpus": plan.cpus, "num_gpus": plan.gpus},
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
    return deployment.bind(plan.judge, plan.batch, plan.threads)
