"""A multipart request as a pair or an item. Audio is only uploaded, so no field can name a path or URL."""

import asyncio
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

from fastapi import HTTPException, Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.types import Message

from sc_ray.data import items
from sc_ray.data.audio import Clip
from sc_ray.data.calls import Item
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, METRIC, TEXT_COLUMNS, Pair, texts_of
from sc_ray.judges.remote import require_uploadable
from sc_ray.runtime.errors import UserError, fault_of

_STALL_SECONDS, _TAIL_BYTES = 60, 1024
_IN_URL = ("judge", "verdicts_only", "citations")
Hold = Callable[[int], None]
"""Is told the size of each piece of an upload, and may refuse it."""


@dataclass(frozen=True)
class _Fields:
    required: tuple[str, ...]
    audio: tuple[str, ...]
    texts: tuple[str, ...]
    others: str
    """A pattern. A client may send its whole row, with the columns that never reach a judge."""

    @property
    def openapi(self) -> dict[str, object]:
        files = {name: {"type": "string", "format": "binary"} for name in self.audio}
        texts = {name: {"type": "string", "default": ""} for name in self.texts}
        schema = {"type": "object", "required": list(self.required), "properties": files | texts}
        return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}


PAIR = _Fields(
    CANDIDATES,
    AUDIO_COLUMNS,
    (*TEXT_COLUMNS, "target_text"),
    f"pair_id|speaker|group_id|split|system_[ab]|{METRIC.pattern}",
)
ITEM = _Fields(
    ("audio",),
    items.AUDIO_COLUMNS,
    ("agent_channel", "text", "language"),
    "item_id|group_id|split|system|stratum|defect|source_id",
)


async def read_pair(request: Request, hold: Hold) -> Pair:
    """Raises `HTTPException` with the cause for a request that is not a pair."""
    clips, cells = await _read(request, PAIR, hold)
    metrics = {match[1] for name in cells if (match := METRIC.fullmatch(name))}
    numbers = {name: (_number(cells, f"{name}_a"), _number(cells, f"{name}_b")) for name in metrics}
    return Pair("", clips, texts_of(cells), numbers)


async def read_item(request: Request, hold: Hold) -> Item:
    clips, cells = await _read(request, ITEM, hold)
    try:
        channel = items.channel_named(cells.get("agent_channel"))
    except UserError as error:
        raise HTTPException(422, str(error)) from error
    text, language = (cells.get(name, "").strip() for name in ("text", "language"))
    return Item("", clips["audio"], clips.get("caller_audio"), channel, text, language)


async def _read(request: Request, fields: _Fields, hold: Hold) -> tuple[dict[str, Clip], dict[str, str]]:
    form = await _whole_form(request, hold)
    try:
        _check_names(form, fields)
        clips, cells = {}, {}
        for name, value in form.items():
            if isinstance(value, UploadFile) and name in fields.audio:
                if value.filename or value.size:  # A browser also sends a file field that was left empty.
                    clips[name] = Clip(name, await value.read())
            elif isinstance(value, UploadFile):
                raise HTTPException(422, f"{name} must be text, not a file.")
            elif value and name in fields.audio:
                raise HTTPException(422, f"{name} must be an uploaded file, as in curl -F {name}=@clip.wav.")
            elif value:
                cells[name] = value
    finally:
        await form.close()
    missing = [name for name in fields.required if name not in clips]
    if missing and not any(map(METRIC.fullmatch, cells)):  # A judge of the user's own numbers needs no audio.
        raise HTTPException(422, f"Upload {' and '.join(missing)} as multipart form data.")
    return clips | {name: Clip(name, "") for name in missing}, cells


async def _whole_form(request: Request, hold: Hold) -> FormData:
    _check_size(int(request.headers.get("content-length", 0)))
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    received, tail = 0, b""

    async def receive() -> Message:
        nonlocal received, tail
        try:
            message = await asyncio.wait_for(request.receive(), _STALL_SECONDS)
        except TimeoutError as error:
            raise HTTPException(408, f"The upload stalled for {_STALL_SECONDS} s.") from error
        piece = message.get("body", b"")
        received, tail = received + len(piece), (tail + piece[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        _check_size(received)  # A chunked request states no length.
        hold(len(piece))
        return message

    form = await Request(request.scope, receive).form()
    if boundary and b"--" + boundary + b"--" not in tail:  # The parser drops the unfinished field in silence.
        await form.close()
        raise HTTPException(400, "The form data was cut short: its closing boundary is missing.")
    return form


def _check_size(size: int) -> None:
    if fault := fault_of(require_uploadable, size):
        raise HTTPException(413, fault)


def _check_names(form: FormData, fields: _Fields) -> None:
    for name in form:
        if name in _IN_URL:
            raise HTTPException(422, f"{name} goes in the URL, as in ?{name}=VALUE.")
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
