"""The routes. They import no Ray, and reach the judges through their pools."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import BaseModel

from sc_ray.judges.judge import Verdict
from sc_ray.judges.profile import Listing
from sc_ray.judges.remote import VERSION
from sc_ray.judges.scoring import Score
from sc_ray.measures.faults import Flag
from sc_ray.rubric.cited import Cited, cited_times
from sc_ray.serving import forms
from sc_ray.serving.access import refusal
from sc_ray.serving.desk import RETRY_AFTER, Desk, Pool
from sc_ray.serving.replica import Answer

_PAGE = Path(__file__).with_name("page")
_PAGE_POLICY = "default-src 'self'; media-src blob:; img-src data:; base-uri 'none'; frame-ancestors 'none'"
_CAUSES = {
    400: "The body is not form data.",
    401: "The key is missing or wrong.",
    404: "No judge has that name.",
    408: "The upload stalled.",
    413: "The upload is over the limit.",
    422: "A field is missing or wrong, the audio cannot be judged, or the judge is of the other kind.",
    500: "The judge crashed on this request.",
    502: "A hosted judge's provider failed, or its key, quota or cost limit stopped it.",
    503: "The judge is overloaded. Retry-After says when to come back.",
}

Name = Annotated[str | None, Query(description="By default, the first judge.")]
Citations = Annotated[bool, Query(description="Also list the times that each rationale cites.")]
VerdictsOnly = Annotated[bool, Query(description="No prose. A trained judge is then much faster.")]


class Problem(BaseModel):
    detail: str


class Compared(BaseModel):
    verdicts: dict[str, Verdict]
    summary: str
    citations: dict[str, list[Cited]] | None = None


class Scored(BaseModel):
    scores: dict[str, Score]
    flags: list[Flag]
    call: dict[str, float]
    seconds: float
    citations: dict[str, list[Cited]] | None = None


def build_api(pools: Mapping[str, Pool], key_digest: str) -> FastAPI:
    desk = Desk(pools)

    async def admit(request: Request) -> None:
        if refused := refusal(request, key_digest):
            raise refused

    api = FastAPIOffline(title="sc-ray", version=version("sc-ray"), redoc_url=None)
    api.add_exception_handler(RequestValidationError, _bad_query)  # type: ignore[arg-type]
    documented = [Depends(HTTPBearer(auto_error=False))] * bool(key_digest)
    api.include_router(_judging(desk), dependencies=[Depends(admit), *documented])
    api.mount("/page", StaticFiles(directory=_PAGE))

    @api.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    @api.get("/healthz", responses={503: {"description": "A judge has no replica up."}})
    async def health(request: Request) -> JSONResponse:
        """Whether every judge can answer now. It needs no key, and names the judges only if it gets it."""
        loading = [name for name, count in (await desk.replicas()).items() if not count]
        names = {} if refusal(request, key_digest) else {"judges": list(pools), "loading": loading}
        if loading:
            return JSONResponse({"status": "loading", **names}, 503, RETRY_AFTER)
        return JSONResponse({"status": "ok", **names})

    return api


def _judging(desk: Desk) -> APIRouter:
    routes = APIRouter()
    causes: Any = {status: {"model": Problem, "description": text} for status, text in _CAUSES.items()}

    @routes.post("/v1/compare", response_model=Compared, responses=causes, openapi_extra=forms.PAIR.openapi)
    async def compare(
        request: Request,
        judge: Name = None,
        verdicts_only: VerdictsOnly = False,
        citations: Citations = False,
    ) -> JSONResponse:
        """Which of two recordings is better, on each dimension. The fields are the pairs table's columns."""
        return _response(await desk.answer(request, judge, forms.read_pair, verdicts_only), citations)

    @routes.post("/v1/score", response_model=Scored, responses=causes, openapi_extra=forms.ITEM.openapi)
    async def score(request: Request, judge: Name = None, citations: Citations = False) -> JSONResponse:
        """Scores for one call or clip, and its signal check. The fields are the items table's columns."""
        return _response(await desk.answer(request, judge, forms.read_item), citations)

    @routes.get("/v1/judges")
    async def judges() -> Listing:
        """Each judge's rubric, and how close it came to the listeners on its dev split."""
        return Listing(judges=[pool.profile.model_copy(update={"name": n}) for n, pool in desk.pools.items()])

    @routes.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(desk.metrics.text(await desk.replicas()), media_type=CONTENT_TYPE_LATEST)

    return routes


def _response(answer: Answer, citations: bool) -> JSONResponse:
    assert isinstance(answer.result, BaseModel)
    body = answer.result.model_dump(mode="json", exclude={"error"})
    if citations:
        rated = body.get("verdicts") or body["scores"]
        body["citations"] = {
            name: [each.model_dump() for each in cited_times(item["rationale"])]
            for name, item in rated.items()
        }
    return JSONResponse(body, headers={VERSION: answer.version})


async def _bad_query(request: Request, error: RequestValidationError) -> JSONResponse:
    causes = (f"{item['loc'][-1]} is {item['input']!r}. {item['msg']}." for item in error.errors())
    return JSONResponse({"detail": " ".join(causes)}, 422)
