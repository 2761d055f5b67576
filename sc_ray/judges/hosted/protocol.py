"""What passes between a hosted judge and a provider's SDK."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from sc_ray.judges.hosted.settings import Usage


@dataclass(frozen=True)
class Request:
    model: str
    system_prompt: str
    parts: list[str | bytes]
    """Text, and audio as WAV files."""
    max_output_tokens: int
    temperature: float | None


@dataclass(frozen=True)
class Response:
    text: str
    usage: Usage
    ending: str = ""
    """The provider's reason, if the reply was blocked or cut off."""


Send = Callable[[Request], Awaitable[Response]]


class Failure(Exception):
    """A request that got no reply."""

    def __init__(self, message: str, retry: bool = True, fatal: bool = False, delay: float = 0) -> None:
        """`fatal` means that every other request would fail too. `delay` is what the server asked for."""
        super().__init__(message)
        self.retry, self.fatal, self.delay = retry, fatal, delay

    @classmethod
    def of_status(cls, status: int, message: str, delay: float, fatal: bool) -> "Failure":
        return cls(
            f"HTTP {status}: {message}",
            retry=status in (408, 409, 429) or status >= 500,
            fatal=fatal or status in (401, 402, 403, 404),
            delay=delay,
        )


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds, from a number or a date. 0 if the server names no delay."""
    text = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(text)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(text) - datetime.now(UTC)).total_seconds()
    return 0
