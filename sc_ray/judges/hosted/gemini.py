"""Gemini, by API key or on Vertex. The SDK reads its usual environment variables."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors, types

from sc_ray.judges.hosted.protocol import Failure, Request, Response, Send, retry_after
from sc_ray.judges.hosted.settings import Usage


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Send]:
    try:
        once = types.HttpRetryOptions(attempts=1)  # A retry of its own would pass by the gate.
        client = genai.Client(http_options=types.HttpOptions(base_url=url or None, retry_options=once)).aio
    except (ValueError, GoogleAuthError) as error:
        raise Failure(f"{error} Set GEMINI_API_KEY, or the variables for Vertex.", fatal=True) from error

    async def send(request: Request) -> Response:
        parts = [
            types.Part(text=part)
            if isinstance(part, str)
            else types.Part.from_bytes(data=part, mime_type="audio/wav")
            for part in request.parts
        ]
        config = types.GenerateContentConfig(
            system_instruction=request.system_prompt,
            max_output_tokens=request.max_output_tokens,
            temperature=request.temperature,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        try:
            contents = types.Content(role="user", parts=parts)
            return _read(
                await client.models.generate_content(model=request.model, contents=contents, config=config)
            )
        except errors.APIError as error:
            raise _failure(error) from error
        except (aiohttp.ClientError, TransportError, OSError, ValueError) as error:
            raise Failure(f"No usable answer from the server: {error!r}") from error
        except GoogleAuthError as error:
            raise Failure(str(error), fatal=True) from error

    async with client:
        yield send


def _read(response: types.GenerateContentResponse) -> Response:
    counts = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    details = counts.prompt_tokens_details or []
    audio = sum(item.token_count or 0 for item in details if item.modality == types.MediaModality.AUDIO)
    usage = Usage(
        text_tokens=(counts.prompt_token_count or 0) - audio,
        audio_tokens=audio,
        output_tokens=(counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
    )
    blocked = response.prompt_feedback.block_reason if response.prompt_feedback else None
    reason = response.candidates[0].finish_reason if response.candidates else blocked
    if reason != types.FinishReason.STOP:
        return Response("", usage, reason.value if reason else "no reason given")
    return Response(response.text or "", usage)


def _failure(error: errors.APIError) -> Failure:
    body: Any = error.details.get("error") if isinstance(error.details, dict) else None
    details = body.get("details") or [] if isinstance(body, dict) else []
    delays = [float(item["retryDelay"].removesuffix("s")) for item in details if "retryDelay" in item]
    quotas = [quota for item in details for quota in item.get("violations", [])]
    # A wrong key is a 400, and a quota that will not be back today is a 429 like any other.
    is_wrong_key = any(str(item.get("reason")).startswith("API_KEY") for item in details)
    is_exhausted = any(
        "PerDay" in quota.get("quotaId", "") or quota.get("quotaValue") == "0" for quota in quotas
    )
    delay = max([retry_after(getattr(error.response, "headers", {})), *delays])
    return Failure.of_status(error.code, str(error.message), delay, fatal=is_wrong_key or is_exhausted)
