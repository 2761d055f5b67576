"""Clips: where audio comes from, its identity by content, and decoding it to 16 kHz mono."""

import hashlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import BinaryIO

import numpy as np
import soxr

from sc_ray.data.decoding import decode, encode, require_short, require_sound
from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.store import digest

RATE = 16_000
MAX_SECONDS = 300

Audio = storage.Location | tuple[np.ndarray, int]
"""A path, or `(samples, rate)` with samples shaped (frames,), (frames, channels) or (channels, frames)."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Describes audio; samples load only when they are asked for."""

    name: str
    source: str | bytes | tuple[np.ndarray, int] = field(repr=False)

    @classmethod
    def of(cls, audio: Audio, name: str) -> "Clip":
        if isinstance(audio, str | os.PathLike):
            return cls(os.fspath(audio), storage.absolute(audio))
        if not isinstance(audio, tuple | list) or len(audio) != 2 or not isinstance(audio[1], Real):
            raise UserError(f"{name} must be a path or a (samples, rate) pair, in that order.")
        return cls(name, (np.asarray(audio[0]), int(audio[1])))

    @property
    def is_file(self) -> bool:
        """Only what derives from files is cached. Uploads and arrays leave nothing behind."""
        return isinstance(self.source, str)

    @cached_property
    def digest(self) -> str:
        if isinstance(self.source, tuple):
            samples, rate = self.source
            return digest(f"{rate} {samples.dtype} {samples.shape}".encode() + samples.tobytes())
        with self._opened() as file:
            return _file_digest(file)

    def samples(self) -> np.ndarray:
        """Mono float32 at `RATE`."""
        mono, rate = self.mono()
        return mono if rate == RATE else soxr.resample(mono, rate, RATE)

    def mono(self) -> tuple[np.ndarray, int]:
        """Float32 at its own rate. Raises `RowError` rather than return part of a clip, or nothing."""
        pieces = [(piece.mean(axis=1), rate) for piece, rate in self.pieces(MAX_SECONDS)]
        chunks, rates = zip((np.zeros(0, np.float32), RATE), *pieces, strict=True)
        mono, rate = np.concatenate(chunks), rates[-1]
        with np.errstate(invalid="ignore"):
            require_sound(self.name, len(mono) / rate, np.ptp(mono) if len(mono) else 0)
        return mono, rate

    def pieces(self, max_seconds: int) -> Iterator[tuple[np.ndarray, int]]:
        """Float32 shaped (frames, channels), each piece with its rate."""
        if isinstance(self.source, tuple):
            samples, rate = self._from_array(*self.source), self.source[1]
            require_short(self.name, len(samples) / rate, max_seconds)
            yield samples, rate
            return
        with self._opened() as file:
            yield from decode(file, self.name, max_seconds)
            file.seek(0)
            if _file_digest(file) != self.digest:
                raise RowError(f"{self.name} changed while it was being read. Run the command again.")

    def as_file(self, most_bytes: int) -> bytes:
        """The start of its file, undecoded. An array becomes a WAV that loses nothing."""
        if isinstance(self.source, tuple):
            from scipy.io import wavfile

            wavfile.write(buffer := io.BytesIO(), self.source[1], self._from_array(*self.source))
            return buffer.getvalue()[:most_bytes]
        with self._opened() as file:
            return file.read(most_bytes)

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        if self.source == "":
            raise RowError(f"{self.name} is blank. Give the path of a clip.")
        try:
            source = self.source
            with io.BytesIO(source) if isinstance(source, bytes) else storage.opened(str(source)) as file:
                yield file
        except UserError as error:
            hint = " Write this Windows path relative to its table." * bool(re.search("/[A-Z]:/", self.name))
            raise RowError(f"{error}{hint}") from error

    def _from_array(self, samples: np.ndarray, rate: int) -> np.ndarray:
        if rate <= 0 or samples.ndim not in (1, 2) or samples.dtype.name not in _FULL_SCALE:
            raise RowError(
                f"{self.name} has {samples.dtype} samples of shape {samples.shape} at rate {rate}. "
                "Give floats, int16 or int32, in one or two axes, at a positive rate."
            )
        scaled = samples.astype(np.float32) / _FULL_SCALE[samples.dtype.name]
        return scaled[:, None] if scaled.ndim == 1 else np.moveaxis(scaled, int(np.argmin(scaled.shape)), 1)


def _file_digest(file: BinaryIO) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def encode_audio(mono: np.ndarray, rate: int, container: str, codec: str) -> bytes:
    encode(buffer := io.BytesIO(), [mono[:, None]], rate, container, codec)
    return buffer.getvalue()


_FULL_SCALE = {"float16": 1, "float32": 1, "float64": 1, "int16": 2**15, "int32": 2**31}
