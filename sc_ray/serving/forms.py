"""A multipart request as a pair. Audio comes only as uploads, so no field can name a path or a URL."""

import math

from fastapi import HTTPException, Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, METRIC, TEXT_COLUMNS, Pair, texts_of

MAX_UPLOAD_BYTES = 200_000_000
_TEXTS = (*TEXT_COLUMNS, "target_text")
# Columns of the pairs table that never reach a judge. A client may send its whole row.
_IGNORED = ("pair_id", "speaker", "group_id", "split", "system_a", "system_b")


async def read_pair(request: Request) -> Pair:
    """Raises `HTTPException` with the cause for a request that is not a pair."""
    _check_size(int(request.headers.get("content-length", 0)))
    received = 0

    async def receive() -> Message:  # A chunked request states no length.
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        _check_size(received)
        return message

    async with Request(request.scope, receive).form() as form:
        _check_names(form)
        clips, cells = {}, {}
        for name, value in form.items():
            if isinstance(value, UploadFile) and name in AUDIO_COLUMNS:
                clips[name] = Clip(name, await value.read())
            elif isinstance(value, UploadFile):
                raise HTTPException(422, f"{name} must be text, not a file.")
            elif value and name in AUDIO_COLUMNS:
                raise HTTPException(422, f"{name} must be an uploaded file, as in curl -F {name}=@clip.wav.")
            elif value:
                cells[name] = value
    if missing := [name for name in CANDIDATES if name not in clips]:
        raise HTTPException(422, f"Upload {' and '.join(missing)} as multipart form data.")
    metrics = {match[1] for name in cells if (match := METRIC.fullmatch(name))}
    numbers = {name: (_number(cells, f"{name}_a"), _number(cells, f"{name}_b")) for name in metrics}
    return Pair("", clips, texts_of(cells), numbers)


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"The upload is over {MAX_UPLOAD_BYTES // 10**6} MB, the limit.")


def _check_names(form: FormData) -> None:
    for name in form:
        if name not in (*AUDIO_COLUMNS, *_TEXTS, *_IGNORED) and not METRIC.fullmatch(name):
            raise HTTPException(422, f"Unknown field {name!r}. Use {', '.join([*AUDIO_COLUMNS, *_TEXTS])}.")
        if len(form.getlist(name)) > 1:
            raise HTTPException(422, f"{name} is given more than once. Send one pair in each request.")


def _number(cells: dict[str, str], name: str) -> float:
    try:
        number = float(cells.get(name, ""))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise HTTPException(422, f"{name} is {cells.get(name, '')!r}. Give a number like 0.25.")
    return number
