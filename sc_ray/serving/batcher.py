"""Requests that wait together run as one batch, on one thread.

Serve's own batching keeps a queue for each method, and starts a batch as soon as the last has ended. Here
all kinds of request take turns at one model. And after a batch there is a short wait for its clients to ask
again: without it they split into two groups that take turns, and each batch is half as large as it could be.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sc_ray.runtime.errors import UserError

_WAIT_SHARE, _LONGEST_WAIT_SECONDS = 0.05, 0.5
"""The share is of the last batch's time."""

Work = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass(eq=False)
class _Request:
    work: Work
    row: object
    result: asyncio.Future


class Batcher:
    def __init__(self, size: int) -> None:
        self._size, self._thread = size, ThreadPoolExecutor(1)
        self._waiting: list[_Request] = []
        self._arrived = asyncio.Event()
        self._runner: asyncio.Task | None = None

    async def run(self, work: Work, row: object) -> tuple[Any, int]:
        """The row's result from `work`, and the size of the batch that `work` was given."""
        self._waiting.append(request := _Request(work, row, asyncio.get_running_loop().create_future()))
        self._arrived.set()
        if not self._runner or self._runner.done():
            self._runner = asyncio.create_task(self._run_all())
        return await request.result

    async def _run_all(self) -> None:
        while batch := self._take():
            began = time.monotonic()
            await self._settle(batch)
            expected = min(self._size, len(batch) + len(self._waiting))
            batch.clear()  # Uploads are not kept.
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    min(_WAIT_SHARE * (time.monotonic() - began), _LONGEST_WAIT_SECONDS)
                ):
                    while len(self._waiting) < expected:
                        self._arrived.clear()
                        await self._arrived.wait()

    def _take(self) -> list[_Request]:
        """The oldest request whose client still waits, and more of its kind."""
        wanted = [request for request in self._waiting if not request.result.done()]
        batch = [request for request in wanted if request.work == wanted[0].work][: self._size]
        self._waiting = [request for request in wanted if request not in batch]
        return batch

    async def _settle(self, batch: list[_Request]) -> None:
        """After a crash each half is tried alone, so that only the request that causes it fails."""
        rows = [request.row for request in batch]
        try:
            results = await asyncio.wrap_future(self._thread.submit(batch[0].work, rows))
        except Exception as error:
            if len(batch) == 1 or isinstance(error, UserError):
                for request in batch:
                    if not request.result.done():
                        request.result.set_exception(error)
                return
        else:
            for request, result in zip(batch, results, strict=True):
                if not request.result.done():
                    request.result.set_result((result, len(batch)))
            return
        # Outside the handler, whose traceback holds what the batch had allocated.
        await self._settle(batch[: len(batch) // 2])
        await self._settle(batch[len(batch) // 2 :])
