"""OpenAI's chat completions, from OpenAI or any compatible server such as vLLM."""

import base64
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import openai
from openai.types.chat import ChatCompletion

from sc_ray.judges.hosted.protocol import Failure, Request, Response, Send, retry_after
from sc_ray.judges.hosted.settings import Usage

_FATAL_CODES = ("insufficient_quota", "model_not_found", "invalid_api_key", "billing_hard_limit_reached")


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Send]:
    # A server of one's own often has no key, but the SDK insists on one.
    if not (key := os.environ.get("OPENAI_API_KEY") or ("none" if url else "")):
        raise Failure("There is no key. Set OPENAI_API_KEY.", fatal=True)
    transport = openai.DefaultAioHttpClient()  # The default one slows down with many open connections.
    client = openai.AsyncOpenAI(
        api_key=key, base_url=url or None, max_retries=0, timeout=None, http_client=transport
    )

    async def send(request: Request) -> Response:
        messages = [
            {"role": "system", "content": request.system_prompt},
            {"role": "user", "content": list(map(_content, request.parts))},
        ]
        body = {
            "model": request.model,
            "messages": messages,
            "max_completion_tokens": request.max_output_tokens,
        }
        if request.temperature is not None:
            body["temperature"] = request.temperature
        try:
            # `chat.completions.create` would first walk the body against its types, which is slow.
            completion = await client.post("/chat/completions", body=body, cast_to=ChatCompletion)
        except openai.APIStatusError as error:
            message = error.body.get("message") if isinstance(error.body, dict) else None
            delay, fatal = retry_after(error.response.headers), error.code in _FATAL_CODES
            raise Failure.of_status(error.status_code, str(message or error.message), delay, fatal) from error
        except (openai.APIError, ValueError) as error:
            raise Failure(f"No usable answer from the server: {error!r}") from error
        if not isinstance(completion, ChatCompletion):
            raise Failure("The server's answer is not a chat completion. Check that the URL ends in /v1.")
        return _read(completion)

    async with client:
        yield send


def _content(part: str | bytes) -> dict[str, object]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "input_audio", "input_audio": {"data": base64.b64encode(part).decode(), "format": "wav"}}


def _read(completion: ChatCompletion) -> Response:
    usage = Usage()
    if counts := completion.usage:
        audio = (counts.prompt_tokens_details.audio_tokens or 0) if counts.prompt_tokens_details else 0
        usage = Usage(
            text_tokens=counts.prompt_tokens - audio,
            audio_tokens=audio,
            output_tokens=counts.completion_tokens,
        )
    if not completion.choices:
        return Response("", usage)
    choice = completion.choices[0]
    return Response(
        choice.message.content or "",
        usage,
        "" if choice.finish_reason == "stop" else str(choice.finish_reason),
    )
