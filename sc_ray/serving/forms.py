"""A multipart request as a pair or an item. Audio is only uploaded, so no field can name a path or URL."""

import math
import re
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from sc_ray.data import items
from sc_ray.data.audio import Clip
from sc_ray.data.calls import Item
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, METRIC, TEXT_COLUMNS, Pair, texts_of
from sc_ray.runtime.errors import UserError

MAX_UPLOAD_BYTES = 200_000_000


@dataclass(frozen=True)
class _Fields:
    required: tuple[str, ...]
    audio: tuple[str, ...]
    texts: tuple[str, ...]
    others: str
    """A pattern. A client may send its whole row, with the columns that never reach a judge."""


_PAIR = _Fields(
    CANDIDATES,
    AUDIO_COLUMNS,
    (*TEXT_COLUMNS, "target_text"),
    f"pair_id|speaker|group_id|split|system_[ab]|{METRIC.pattern}",
)
_ITEM = _Fields(
    ("audio",),
    items.AUDIO_COLUMNS,
    ("agent_channel", "text", "language"),
    "item_id|group_id|split|system|stratum|defect|source_id",
)


async def read_pair(request: Request) -> Pair:
    """Raises `HTTPException` with the cause for a request that is not a pair."""
    clips, cells = await _read(request, _PAIR)
    metrics = {match[1] for name in cells if (match := METRIC.fullmatch(name))}
    numbers = {name: (_number(cells, f"{name}_a"), _number(cells, f"{name}_b")) for name in metrics}
    return Pair("", clips, texts_of(cells), numbers)


async def read_item(request: Request) -> Item:
    clips, cells = await _read(request, _ITEM)
    try:
        channel = items.channel_named(cells.get("agent_channel"))
    except UserError as error:
        raise HTTPException(422, str(error)) from error
    text, language = (cells.get(name, "").strip() for name in ("text", "language"))
    return Item("", clips["audio"], clips.get("caller_audio"), channel, text, language)


async def _read(request: Request, fields: _Fields) -> tuple[dict[str, Clip], dict[str, str]]:
    _check_size(int(request.headers.get("content-length", 0)))
    received = 0

    async def receive() -> Message:  # A chunked request states no length.
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        _check_size(received)
        return message

    async with Request(request.scope, receive).form() as form:
        _check_names(form, fields)
        clips, cells = {}, {}
        for name, value in form.items():
            if isinstance(value, UploadFile) and name in fields.audio:
                clips[name] = Clip(name, await value.read())
            elif isinstance(value, UploadFile):
                raise HTTPException(422, f"{name} must be text, not a file.")
            elif value and name in fields.audio:
                raise HTTPException(422, f"{name} must be an uploaded file, as in curl -F {name}=@clip.wav.")
            elif value:
                cells[name] = value
    if missing := [name for name in fields.required if name not in clips]:
        raise HTTPException(422, f"Upload {' and '.join(missing)} as multipart form data.")
    return clips, cells


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"The upload is over {MAX_UPLOAD_BYTES // 10**6} MB, the limit.")


def _check_names(form: FormData, fields: _Fields) -> None:
    for name in form:
        if name not in (known := (*fields.audio, *fields.texts)) and not re.fullmatch(fields.others, name):
            raise HTTPException(422, f"Unknown field {name!r}. Use {', '.join(known)}.")
        if len(form.getlist(name)) > 1:
            raise HTTPException(422, f"{name} is given more than once. Send one row in each request.")


def _number(cells: dict[str, str], name: str) -> float:
    try:
        number = float(cells.get(name, ""))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise HTTPException(422, f"{name} is {cells.get(name, '')!r}. Give a number like 0.25.")
    return number
