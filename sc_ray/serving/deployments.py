"""The Serve application: an HTTP front, and a deployment for each judge. Import this inside `cluster()`."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from fastapi import FastAPI, HTTPException, Request
from ray import serve
from ray.serve.handle import DeploymentHandle

from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge, Judgment
from sc_ray.judges.scoring import Scorecard
from sc_ray.judges.trained import BATCH_PAIRS, TrainedJudge
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.errors import UserError
from sc_ray.serving.forms import read_item, read_pair

api = FastAPI(title="sc-ray", docs_url=None, redoc_url=None)
Result = TypeVar("Result", Judgment, Scorecard)
_QUIET = {"enable_access_log": False, "log_level": "WARNING"}


# Serve's limit on ongoing requests also caps the size of a batch.
@serve.deployment(max_ongoing_requests=2 * BATCH_PAIRS, logging_config=_QUIET)
class JudgeReplica:
    def __init__(self, judge: Judge, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self._judge = judge
        self._judge.warm_up()

    @serve.batch(max_batch_size=BATCH_PAIRS, batch_wait_timeout_s=0.005)
    async def compare(self, pairs: list[Pair]) -> list[Judgment]:
        try:
            return await asyncio.to_thread(self._judge.judge, pairs)
        except UserError as error:  # A hosted judge's key or quota.
            return [Judgment(error=str(error))] * len(pairs)

    @serve.batch(max_batch_size=BATCH_PAIRS, batch_wait_timeout_s=0.005)
    async def score(self, items: list[Item]) -> list[Scorecard]:
        try:
            return await asyncio.to_thread(self._judge.score_items, items)
        except UserError as error:
            return [Scorecard(error=str(error))] * len(items)


# `serve.ingress` pickles the routes at once, so what they call must be defined above them.
def _answered(result: Result) -> Result:
    if result.error:
        raise HTTPException(422, result.error)
    return result


@serve.deployment(max_ongoing_requests=256, ray_actor_options={"num_cpus": 0}, logging_config=_QUIET)
@serve.ingress(api)
class Front:
    def __init__(self, judges: dict[str, DeploymentHandle]) -> None:
        self._judges = judges

    @api.get("/healthz")
    def health(self) -> dict[str, object]:
        return {"status": "ok", "judges": list(self._judges)}

    @api.post("/v1/compare", response_model_exclude={"error"})
    async def compare(self, request: Request, judge: str | None = None) -> Judgment:
        """Multipart form data, with fields named as the columns of the pairs table."""
        return _answered(await self._named(judge).compare.remote(await read_pair(request)))

    @api.post("/v1/score", response_model_exclude={"error"})
    async def score(self, request: Request, judge: str | None = None) -> Scorecard:
        """Multipart form data, with fields named as the columns of the items table."""
        return _answered(await self._named(judge).score.remote(await read_item(request)))

    def _named(self, judge: str | None) -> DeploymentHandle:
        name = next(iter(self._judges)) if judge is None else judge
        if name not in self._judges:
            raise HTTPException(
                404, f"There is no judge {name!r}. The judges are: {', '.join(self._judges)}."
            )
        return self._judges[name]


def application(judges: Mapping[str, Judge], threads: int, gpus: int) -> serve.Application:
    """Judges travel to their replicas whole, so the cluster need not reach their folders."""
    replicas = {}
    trained = {name: judge for name, judge in judges.items() if isinstance(judge, TrainedJudge)}
    if 0 < gpus < len(trained):  # They must share a GPU, and each vLLM would claim most of it.
        if any(judge.generation.engine == "vllm" for judge in trained.values()):
            raise UserError(f"On vLLM each trained judge needs a GPU, and there are {gpus}. Serve fewer.")
        plain = GenerationSettings(engine="transformers")
        judges = {**judges, **{name: replace(judge, generation=plain) for name, judge in trained.items()}}
    for number, (name, judge) in enumerate(judges.items()):
        on_gpu = gpus > 0 and name in trained
        gpus -= on_gpu
        options = {"num_cpus": 0, "num_gpus": int(on_gpu)}
        deployment = JudgeReplica.options(name=f"judge-{number}", ray_actor_options=options)  # type: ignore[attr-defined]
        replicas[name] = deployment.bind(judge, threads)
    return Front.bind(replicas)  # type: ignore[attr-defined]
