"""A local stand-in for Gemini, Vertex and OpenAI. It checks the audio and prefers the louder clip."""

import asyncio
import base64
import io
import re
import threading
import time
import wave
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from aiohttp import web

KEY = b"not a real key".hex()
MODEL = "listener-1.5"
_QUOTA = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
# The status, OpenAI's code and Gemini's details.
_ERRORS: dict[str, tuple[int, str, list[object]]] = {
    "rate limit": (429, "rate_limit_exceeded", [{"retryDelay": "0.6s"}]),
    "quota": (429, "insufficient_quota", [_QUOTA]),
    "server error": (503, "overloaded", []),
    "bad request": (400, "invalid_value", []),
    "wrong key": (401, "invalid_api_key", [{"reason": "API_KEY_INVALID"}]),
    "wrong model": (404, "model_not_found", []),
}
_ENDINGS = {"cut off": ("length", "MAX_TOKENS"), "blocked": ("content_filter", "SAFETY")}


@dataclass
class Heard:
    at: float
    path: str
    text: str
    seconds: list[float]
    levels: list[float]


@dataclass
class Provider:
    latency: float = 0
    fault: Callable[[Heard], str | None] = lambda heard: None
    url: str = ""
    heard: list[Heard] = field(default_factory=list)
    asked: Counter[tuple[object, ...]] = field(default_factory=Counter)
    open: int = 0
    most_open: int = 0
    last_reply_at: float = 0

    async def handle(self, request: web.Request) -> web.Response:
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            return await self._answer(request, is_gemini="generateContent" in request.path)
        finally:
            self.open, self.last_reply_at = self.open - 1, time.time()

    async def _answer(self, request: web.Request, is_gemini: bool) -> web.Response:
        began, body = time.time(), await request.json()
        texts, clips = _gemini_parts(body) if is_gemini else _openai_parts(body)
        seconds, levels = zip(*map(_listen, clips), strict=True)
        self.heard.append(heard := Heard(began, request.path, "".join(texts), list(seconds), list(levels)))
        self.asked[heard.text, *levels] += 1
        key = request.headers.get("x-goog-api-key" if is_gemini else "Authorization", "").removeprefix(
            "Bearer "
        )
        fault = self.fault(heard)
        if key != KEY or MODEL not in body.get("model", request.path):
            fault = "wrong key" if key != KEY else "wrong model"
        await asyncio.sleep(60 if fault == "time-out" else began + self.latency - time.time())
        if fault in _ERRORS:
            status, code, details = _ERRORS[fault]
            error = {"message": f"{fault} for the key {key}", "code": code}
            if is_gemini:
                status = 400 if fault == "wrong key" else status
                return web.json_response(
                    {"error": error | {"code": status, "details": details}}, status=status
                )
            headers = {"Retry-After": "0.6"} if fault == "rate limit" else {}
            return web.json_response({"error": error}, status=status, headers=headers)
        if fault == "hang up" and request.transport:
            request.transport.abort()
        if fault == "web page":
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        write = _scores if "Score: [[X]]" in heard.text else _reply
        text = {"empty": "", "no verdict": "Both are fine."}.get(fault or "", write(heard, fault))
        ending, audio = _ENDINGS.get(fault or "", ("stop", "STOP"))[is_gemini], round(32 * sum(seconds))
        reply = (_gemini_reply if is_gemini else _openai_reply)(text, ending, audio)
        return web.json_response({k: v for k, v in reply.items() if fault != "no usage" or "usage" not in k})


def _gemini_parts(body: Any) -> tuple[list[str], list[bytes]]:
    parts = [*body["systemInstruction"]["parts"], *body["contents"][0]["parts"]]
    clips = [base64.urlsafe_b64decode(part["inlineData"]["data"]) for part in parts if "text" not in part]
    return [part["text"] for part in parts if "text" in part], clips


def _openai_parts(body: Any) -> tuple[list[str], list[bytes]]:
    system, user = (message["content"] for message in body["messages"])
    clips = [base64.b64decode(part["input_audio"]["data"]) for part in user if "text" not in part]
    return [system, *(part["text"] for part in user if "text" in part)], clips


def _listen(clip: bytes) -> tuple[float, float]:
    with wave.open(io.BytesIO(clip)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        if (file.getnchannels(), file.getsampwidth(), file.getnframes()) != (1, 2, len(samples)):
            raise web.HTTPBadRequest(text="The audio is not whole 16-bit mono.")
        return len(samples) / file.getframerate(), float(samples[::7].std() / 2**15)


def _reply(heard: Heard, fault: str | None) -> str:
    """It follows a hint where there is one."""
    louder = "A" if heard.levels[-2] >= heard.levels[-1] or fault == "first" else "B"
    evidence = "The hints favour it." if fault == "cites" else "It is louder, with a hint of breath."
    text = "[Reference Anchor]\nCalm."
    for code in re.findall(r"^\[(D\d+)\]", heard.text, re.MULTILINE):
        hint = re.search(rf"^{code} .*: A (\S+), tie (\S+), B (\S+)$", heard.text, re.MULTILINE)
        verdict = ("A", "tie", "B")[np.argmax(list(map(float, hint.groups())))] if hint else louder
        text += f"\n\n[{code}] Title\n{evidence}\nDimension winner: [[{verdict}]]"
    return f"{text}\n\n[Overall]\n{evidence}\nFinal answer: [[{louder}]]"


def _scores(heard: Heard, fault: str | None) -> str:
    """The louder the last track, the higher. A scale that may not apply does not, to a lone track."""
    text = ""
    for code, low, high, rest in re.findall(
        r"^(D\d+) .* From (\S+) .* to (\S+) \(.*\)\.(.*)", heard.text, re.M
    ):
        score = float(low) + (float(high) - float(low)) * min(1, 5 * heard.levels[-1])
        mark = "N/A" if rest and len(heard.levels) == 1 else f"{score + 100 * (fault == 'off scale'):.1f}"
        text += f"[{code}] Title\nIts level is {heard.levels[-1]:.2f}.\nScore: [[{mark}]]\n\n"
    return text


def _gemini_reply(text: str, ending: str, audio: int) -> dict[str, object]:
    usage = {"promptTokenCount": 500 + audio, "candidatesTokenCount": 150, "thoughtsTokenCount": 50}
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": ending}],
        "usageMetadata": usage | {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": audio}]},
    }


def _openai_reply(text: str, ending: str, audio: int) -> dict[str, object]:
    usage = {
        "prompt_tokens": 500 + audio,
        "completion_tokens": 200,
        "prompt_tokens_details": {"audio_tokens": audio},
    }
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": ending}
    return {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": MODEL,
        "choices": [choice],
        "usage": usage,
    }


@contextmanager
def serving(latency: float = 0) -> Iterator[Provider]:
    provider, loop = Provider(latency), asyncio.new_event_loop()
    application = web.Application(client_max_size=2**27)
    application.router.add_post("/{path:.*}", provider.handle)
    runner = web.AppRunner(application, handler_cancellation=True, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
    provider.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield provider
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
