"""From a request to its judge's answer: choosing the judge, refusing overload, and keeping count."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.profile import Profile
from sc_ray.judges.remote import MAX_UPLOAD_BYTES
from sc_ray.serving.forms import Hold
from sc_ray.serving.metrics import Metrics
from sc_ray.serving.replica import Answer

RETRY_AFTER = {"Retry-After": "2"}
HELD_BYTES = 5 * MAX_UPLOAD_BYTES
"""Of all open requests' uploads."""


class Pool(Protocol):
    """A judge's replicas."""

    profile: Profile

    async def answer(self, row: Pair | Item, verdicts_only: bool) -> Answer: ...

    async def replicas(self) -> int:
        """How many are up."""


class Desk:
    def __init__(self, pools: Mapping[str, Pool]) -> None:
        self.pools, self._held_bytes, self.metrics = pools, 0, Metrics()

    async def replicas(self) -> dict[str, int]:
        return {name: await pool.replicas() for name, pool in self.pools.items()}

    async def answer(
        self,
        request: Request,
        judge: str | None,
        read: Callable[[Request, Hold], Awaitable[Pair | Item]],
        verdicts_only: bool = False,
    ) -> Answer:
        """Raises `HTTPException` for any status but 200."""
        if (name := next(iter(self.pools)) if judge is None else judge) not in self.pools:
            raise HTTPException(404, f"There is no judge {name!r}. The judges are: {', '.join(self.pools)}.")
        with self._counted(name, request.scope["route"].path), self._room() as hold:
            answer = await self.pools[name].answer(await read(request, hold), verdicts_only)
            if answer.status != 200:
                raise HTTPException(
                    answer.status, str(answer.result), RETRY_AFTER if answer.status == 503 else {}
                )
        self.metrics.count(name, answer)
        return answer

    @contextmanager
    def _counted(self, judge: str, route: str) -> Iterator[None]:
        began, status = time.monotonic(), 500
        try:
            with self.metrics.open.labels(judge).track_inprogress():
                yield
            status = 200
            self.metrics.seconds.labels(judge, route).observe(time.monotonic() - began)
        except HTTPException as error:
            status = error.status_code
            raise
        except (asyncio.CancelledError, ClientDisconnect):
            status = 499  # The client left. This is the number that nginx made usual.
            raise
        finally:
            self.metrics.requests.labels(judge, route, status).inc()

    @contextmanager
    def _room(self) -> Iterator[Hold]:
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._held_bytes + size > HELD_BYTES:
                raise HTTPException(503, "The server holds all the audio it can. Try again.", RETRY_AFTER)
            held, self._held_bytes = held + size, self._held_bytes + size

        try:
            yield hold
        finally:
            self._held_bytes -= held
