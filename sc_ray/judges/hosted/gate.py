"""The one gate that every request passes, in this process or as an actor that all workers share.

It holds the limits, the bill and the store. A reply is stored before its place is given to the next request,
so a kill can lose no more replies than there are places.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.runtime.store import Store

REPLIES = "hosted-replies"
_FAILED = "hosted-failures"
HEARTBEAT_SECONDS = 1
_DEAD_SECONDS = 10
_FAILURES_IN_A_ROW = 20


@dataclass(frozen=True)
class Entry:
    """With none of these, the request may be sent."""

    stored: str | None = None
    stopped: str = ""
    lapsed: bool = False
    """The worker was silent for too long. It must beat and enter again."""


@dataclass(frozen=True)
class Outcome:
    usage: Usage
    reply: str | None = None
    """One that can be read."""
    keep: bool = False
    pause: float = 0
    """Seconds for which no worker should send anything."""
    failure: str = ""
    """Set when the request is given up without any reply."""
    timed_out: bool = False


class Gate:
    def __init__(self, settings: HostedSettings, store: Store, spent: float, opens_at: float = 0) -> None:
        self._settings, self._store, self._spent = settings, store, spent
        self._usage, self._stopped, self._failures, self.opens_at = Usage(), "", 0, opens_at
        self._places: dict[tuple[str, str], float] = {}  # The most that each open request can cost.
        self._kept: set[str] = set()
        self._seen: dict[str, float] = {}
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()

    async def enter(self, worker: str, key: str, most_cost: float) -> Entry:
        # Ray runs a dead worker's whole shard again, and part of it may have been answered.
        if key in self._kept and (stored := await asyncio.to_thread(self._store.get, REPLIES, key)):
            return Entry(stored=stored.decode())
        async with self._queue:
            while not self._stopped and (seconds := self._wait(most_cost)) > 0:
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(seconds, HEARTBEAT_SECONDS)):
                        await self._changed.wait()
            if self._stopped or not self._is_alive(worker):
                return Entry(stopped=self._stopped, lapsed=not self._stopped)
            self._places[worker, key] = most_cost
            if rate := self._settings.requests_per_minute:
                self.opens_at = time.time() + 60 / rate
            return Entry()

    async def leave(self, worker: str, key: str, outcome: Outcome) -> None:
        self._usage.add(outcome.usage)
        self.opens_at = max(self.opens_at, time.time() + outcome.pause)
        try:
            is_new_failure = await asyncio.to_thread(self._record, key, outcome)
        except Exception as error:  # Whatever the storage raises, paying for more would be waste.
            await self.stop(f"A reply could not be stored. {error}")
        else:
            self._failures = 0 if outcome.reply else self._failures + is_new_failure
        if self._failures >= _FAILURES_IN_A_ROW:
            await self.stop(f"{self._failures} requests in a row failed. The last: {outcome.failure}")
        most_cost = self._places.pop((worker, key), 0)
        self._usage.unconfirmed_cost += most_cost * outcome.timed_out
        self._changed.set()

    async def beat(self, worker: str) -> None:
        self._seen[worker] = time.monotonic()

    async def stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        self._changed.set()

    async def report(self) -> tuple[Usage, str]:
        return self._usage, self._stopped

    def _record(self, key: str, outcome: Outcome) -> bool:
        """Whether it failed for the first time. A rerun must get past its old failures, all in a row."""
        if outcome.reply and outcome.keep:
            self._store.put(REPLIES, key, outcome.reply.encode())
            self._kept.add(key)
        is_new_failure = bool(outcome.failure) and not self._store.has(_FAILED, key)
        if is_new_failure and outcome.keep:
            self._store.put(_FAILED, key, b"")
        return is_new_failure

    def _is_alive(self, worker: str) -> bool:
        return time.monotonic() - self._seen[worker] < _DEAD_SECONDS

    def _wait(self, most_cost: float) -> float:
        """Seconds until a request of this cost may start, as far as can be known now."""
        if dead := {worker for worker in self._seen if not self._is_alive(worker)}:
            for place in [place for place in self._places if place[0] in dead]:
                self._usage.unconfirmed_cost += self._places.pop(place)
        cap = self._settings.max_cost
        if cap and self._spent + self._usage.most_cost + sum(self._places.values()) + most_cost > cap:
            if not self._places:
                self._stopped = f"One more request could pass the cost limit of {cap:g}. Raise --max-cost."
                return 0
            return HEARTBEAT_SECONDS
        if len(self._places) >= self._settings.concurrency:
            return HEARTBEAT_SECONDS
        return self.opens_at - time.time()
