"""Drawing takes of each line from speech systems, which are the user's Python functions."""

import inspect
import os
import pkgutil
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from sc_ray.collection.pairing import OTHER_SPEAKER, OWN, TARGET_LANGUAGE
from sc_ray.collection.settings import SynthesizeSettings
from sc_ray.data.audio import Clip, encode_audio
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.shards import map_shards, shards_of
from sc_ray.runtime.store import fingerprint, source_digest

_ARGUMENTS = ("text", "language", "speaker", "reference", "reference_text", "seed")
_SHARD_TAKES = 8
Speaker = str | Callable[..., Any]
"""A function, a class whose instances are called, or either as `module:name`."""


@dataclass(frozen=True)
class System:
    name: str
    source: Speaker
    arguments: tuple[str, ...]
    version: str

    @classmethod
    def of(cls, name: str, source: Speaker) -> "System":
        code = _imported(source)
        parameters = inspect.signature(
            partial(code.__call__, None) if inspect.isclass(code) else code
        ).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        required = [n for n, p in parameters.items() if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
        if not ("text" in parameters or takes_all) or set(required) - set(_ARGUMENTS):
            raise UserError(
                f"{name or source} must take `text`, and may take only {', '.join(_ARGUMENTS[1:])}."
            )
        arguments = tuple(each for each in _ARGUMENTS if takes_all or each in parameters)
        return cls(name or getattr(code, "__name__", type(code).__name__), source, arguments, _version(code))


def _imported(source: Speaker) -> Any:
    if not isinstance(source, str):
        return source
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        code = pkgutil.resolve_name(source)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"Cannot import {source}: {error}. Write module:function, with it on PYTHONPATH."
        ) from error
    if not callable(code):
        raise UserError(f"{source} is not a function. Write module:function.")
    return code


def _version(code: Any) -> str:
    """It follows the code's file and the plain values that it was built with, but not any weights."""
    if isinstance(code, partial):
        return fingerprint(_version(code.func), _plain([code.args, code.keywords]))
    is_named = hasattr(code, "__qualname__")
    state = getattr(getattr(code, "__self__", None) if is_named else code, "__dict__", {})
    code = inspect.unwrap(code if is_named else type(code))
    cells = [cell.cell_contents for cell in getattr(code, "__closure__", None) or ()]
    source = source_digest(code)
    return fingerprint(code.__qualname__, source, _plain([state, cells, getattr(code, "__defaults__", None)]))


def _plain(value: object, depth: int = 4) -> object:
    if isinstance(value, str | int | float | os.PathLike | None):
        return str(value)
    if depth and isinstance(value, dict | list | tuple):
        return [_plain(each, depth - 1) for each in (value.items() if isinstance(value, dict) else value)]
    return type(value).__name__


def plan_takes(lines: pd.DataFrame, systems: Sequence[System], settings: SynthesizeSettings) -> pd.DataFrame:
    """A row for each take: its line's columns, the call's `arguments`, and a `key` of all that makes it."""
    clip_at, rows = cache(lambda path: Clip(path, path)), []
    for line, references in zip(lines.to_dict("records"), _references(lines, settings.seed), strict=True):
        for system in systems:
            for conditioning in references if "reference" in system.arguments else [OWN]:
                path, said, speaker = references[conditioning]
                offered = {
                    "text": line["target_text"],
                    "language": line["target_language"],
                    "speaker": speaker,
                }
                offered |= {"reference": path or None, "reference_text": said}
                given = {name: value for name, value in offered.items() if name in system.arguments}
                content = given | {"reference": given.get("reference") and clip_at(path).digest}
                for take in range(
                    1, 1 + (settings.takes if conditioning == OWN else settings.contrast_takes)
                ):
                    draw = fingerprint(line["line_id"], conditioning, take, settings.seed)
                    seed = {"seed": int(draw[:7], 16)} if "seed" in system.arguments else {}
                    key = fingerprint(system.name, system.version, content, draw)[:24]
                    own = {"system": system.name, "conditioning": conditioning, "take": take, "key": key}
                    rows.append(
                        line
                        | own
                        | {"conditioned_on": given.get("reference") or "", "arguments": given | seed}
                    )
    return pd.DataFrame(rows)


def _references(lines: pd.DataFrame, seed: int) -> Iterator[dict[str, tuple[str, str, str]]]:
    """For each line, by conditioning: a clip, its words and its speaker.

    Another speaker comes from the same split, or a test voice would be heard in training.
    """
    known = lines[(lines.reference != "") & (lines.speaker != "")]
    voices: dict[str, dict[str, list[tuple[str, str, str]]]] = {}
    for row in known.itertuples():
        voices.setdefault(row.split, {}).setdefault(row.speaker, []).append(
            (row.reference, row.source_text, row.speaker)
        )
    names = {split: sorted(speakers) for split, speakers in voices.items()}
    for row in lines.itertuples():
        references = {OWN: (row.reference, row.source_text, row.speaker)}
        if row.target_reference and row.reference:
            references[TARGET_LANGUAGE] = (row.target_reference, "", row.speaker)
        if row.reference and row.speaker and len(names[row.split]) > 1:
            draw = random.Random(fingerprint(row.line_id, seed))
            other = next(name for name in draw.sample(names[row.split], 2) if name != row.speaker)
            references[OTHER_SPEAKER] = draw.choice(voices[row.split][other])
        yield references


def speak_all(
    system: System, requests: Sequence[dict[str, Any]], on_ray: bool, use_gpus: bool
) -> Iterator[tuple[int, bytes | str]]:
    """Each request's place, and its FLAC file or its error, as they finish."""
    size, build = _SHARD_TAKES if on_ray else 1, partial(_worker, system)
    shards = shards_of(requests, size)
    for place, results in map_shards(build, shards, use_gpus) if on_ray else enumerate(map(build(), shards)):
        yield from enumerate(results, place * size)


def _worker(system: System) -> Callable[[Sequence[dict[str, Any]]], list[bytes | str]]:
    code = _imported(system.source)
    try:
        speak: Any = code() if inspect.isclass(code) else code
    except Exception as error:
        raise UserError(f"{system.name} failed to start. {type(error).__name__}: {error}") from error

    def take(arguments: dict[str, Any]) -> bytes | str:
        try:
            audio = speak(**arguments)
        except Exception as error:  # Whatever the system raises for one line, the others go on.
            return f"{type(error).__name__}: {error}"
        name = f"What {system.name} returned"
        try:
            samples, rate = (Clip(name, audio) if isinstance(audio, bytes) else Clip.of(audio, name)).mono()
        except RowError as error:
            return str(error)
        return encode_audio(samples / max(1, np.abs(samples).max()), rate, "flac", "flac")

    return lambda shard: list(map(take, shard))
