"""Asking a hosted model about a shard of questions, many at a time, with bounded retries."""

import asyncio
import random
import re
import threading
import uuid
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

from cachetools import LRUCache, cached

from sc_ray.data.audio import RATE, Clip, encode_audio
from sc_ray.judges.hosted.endpoint import Endpoint
from sc_ray.judges.hosted.gate import HEARTBEAT_SECONDS, Gate, Outcome
from sc_ray.judges.hosted.protocol import Failure, Request, Send
from sc_ray.judges.hosted.settings import HostedSettings, Prices, Usage
from sc_ray.rubric.reply import ReplyError
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import fingerprint

_CHARACTERS_PER_TOKEN = 4
_LONGEST_DELAY_SECONDS = 600
_LONGEST_BACKOFF_SECONDS = 60
_RECENT_BYTES = 2**25
_SPARE_LANES = 4
"""More than there are places, so that a request is ready whenever a place comes free."""

Result = TypeVar("Result")
Turn = list[str | Clip]
Question = tuple[str, Turn]
"""A reply's key, and what the model is to hear."""


@dataclass(frozen=True)
class Answer:
    reply: str = ""
    error: str = ""


def is_providers(error: str) -> bool:
    """Whether an answer's error is about the provider's replies, and not about the row."""
    return re.search(r"\(attempts: \d+\)$", error) is not None


def run_aside(work: Coroutine[None, None, Result], interrupt: Callable[[], None] = lambda: None) -> Result:
    """Run on a thread of its own, since the caller's may have an event loop, as in a notebook."""
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(asyncio.run, work).result()
        except KeyboardInterrupt:
            interrupt()
            raise


def wav_encoder() -> Callable[[Clip], bytes]:
    """It remembers the latest clips, since a clip is usually in several pairs."""

    @cached(LRUCache(_RECENT_BYTES, getsizeof=len), key=lambda clip: clip.digest, lock=threading.Lock())
    def wav(clip: Clip) -> bytes:
        return encode_audio(clip.samples(), RATE, "wav", "pcm_s16le")

    return wav


@dataclass(frozen=True)
class Asker:
    endpoint: Endpoint
    settings: HostedSettings
    system_prompt: str
    parse: Callable[[str], object]
    """Raises `ReplyError` for a reply that must be asked for again."""

    @property
    def prices(self) -> Prices | None:
        return self.settings.prices.get(self.endpoint.model)

    def key(self, turn: Turn, sample: int) -> str:
        """Of all that the model is given. Raises `RowError` if a clip cannot be read."""
        parts = [part if isinstance(part, str) else [part.digest] for part in turn]
        asked = [self.system_prompt, parts, self.settings.temperature]
        return fingerprint(self.endpoint.identity, asked, sample)

    def request(self, turn: Turn, encode: Callable[[Clip], bytes]) -> Request:
        parts = [part if isinstance(part, str) else encode(part) for part in turn]
        settings = self.settings
        return Request(
            self.endpoint.model,
            self.system_prompt,
            parts,
            settings.max_output_tokens,
            settings.temperature,
        )

    def estimate(self, request: Request, output_tokens: int) -> Usage:
        characters = sum(
            len(part) for part in (request.system_prompt, *request.parts) if isinstance(part, str)
        )
        seconds = sum(len(part) for part in request.parts if isinstance(part, bytes)) / (2 * RATE)
        usage = Usage(
            requests=1,
            text_tokens=round(characters / _CHARACTERS_PER_TOKEN),
            audio_tokens=round(seconds * self.settings.audio_tokens_per_second),
            output_tokens=output_tokens,
        )
        return usage.priced(self.prices)


class Session:
    """One worker's dealings with the gate."""

    def __init__(self, asker: Asker, gate: Gate) -> None:
        self._asker, self._gate, self._name = asker, gate, uuid.uuid4().hex
        self._stopped, self._encode = "", wav_encoder()

    def __call__(self, questions: Sequence[Question]) -> list[Answer]:
        return self.ask(questions, lambda done: None)

    def ask(self, questions: Sequence[Question], advance: Callable[[int], None]) -> list[Answer]:
        def interrupt() -> None:
            self._stopped = "Interrupted."  # Requests that are paid for are still awaited and stored.

        return run_aside(self._ask_all(questions, advance), interrupt)

    async def _ask_all(self, questions: Sequence[Question], advance: Callable[[int], None]) -> list[Answer]:
        answers: dict[str, Answer] = {}
        waiting = iter(questions)

        async def lane(send: Send) -> None:
            for key, turn in waiting:
                if not self._stopped:
                    try:
                        request = await asyncio.to_thread(self._asker.request, turn, self._encode)
                        keep = all(isinstance(part, str) or part.is_file for part in turn)
                        answers[key] = await self._ask(send, key, request, keep)
                    except RowError as error:
                        answers[key] = Answer(error=str(error))
                    advance(1)

        try:
            async with self._asker.endpoint.connect() as send:
                await self._gate.beat(self._name)
                lanes = asyncio.gather(
                    *(lane(send) for _ in range(self._asker.settings.concurrency + _SPARE_LANES))
                )
                while not lanes.done():
                    await asyncio.wait([lanes], timeout=HEARTBEAT_SECONDS)
                    await (self._gate.stop(self._stopped) if self._stopped else self._gate.beat(self._name))
                lanes.result()
        except Failure as failure:
            await self._gate.stop(self._asker.endpoint.redacted(str(failure)))
        return [answers.get(key, Answer(error=self._stopped)) for key, _ in questions]

    async def _ask(self, send: Send, key: str, request: Request, keep: bool) -> Answer:
        settings = self._asker.settings
        most_cost = self._asker.estimate(request, settings.max_output_tokens).cost or 0
        for attempt in range(1, settings.attempts + 1):
            while (entry := await self._gate.enter(self._name, key, most_cost)).lapsed:
                await self._gate.beat(self._name)
            if entry.stored is not None:
                return Answer(entry.stored)
            if entry.stopped:
                self._stopped = entry.stopped
                return Answer(error=entry.stopped)
            outcome, failure = await self._attempt(send, request)
            if failure is None:
                await self._gate.leave(self._name, key, replace(outcome, keep=keep))
                return Answer(outcome.reply or "")
            message = self._asker.endpoint.redacted(str(failure))
            if failure.fatal or failure.delay > _LONGEST_DELAY_SECONDS:
                await self._gate.stop(message)
            is_last = attempt == settings.attempts or failure.fatal or not failure.retry
            await self._gate.leave(
                self._name, key, replace(outcome, keep=keep, pause=failure.delay, failure=message * is_last)
            )
            if is_last:
                break
            backoff = min(settings.backoff_seconds * 2 ** (attempt - 1), _LONGEST_BACKOFF_SECONDS)
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
        return Answer(error=f"{message} (attempts: {attempt})")

    async def _attempt(self, send: Send, request: Request) -> tuple[Outcome, Failure | None]:
        seconds, usage = self._asker.settings.timeout_seconds, Usage(requests=1).priced(self._asker.prices)
        try:
            response = await asyncio.wait_for(send(request), seconds)
            usage.add(response.usage.priced(self._asker.prices))
            if not usage.text_tokens:  # The server reports none, and a cost limit must still hold.
                usage = self._asker.estimate(request, self._asker.settings.expected_output_tokens)
            if response.ending or not response.text.strip():
                ending = f"was blocked or cut off ({response.ending})" if response.ending else "is empty"
                raise Failure(f"The reply {ending}.")
            self._asker.parse(response.text)
        except TimeoutError:
            return Outcome(usage, timed_out=True), Failure(f"No reply within {seconds:g} s.")
        except ReplyError as error:
            return Outcome(usage), Failure(str(error))
        except (AttributeError, TypeError, ValueError) as error:  # The SDKs do not check what a server sends.
            return Outcome(usage), Failure(f"The server's answer does not follow the protocol: {error!r}")
        except Failure as failure:
            return Outcome(usage), failure
        return Outcome(usage, response.text), None
