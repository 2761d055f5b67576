"""Clips: where audio comes from, its identity by content, and decoding it to 16 kHz mono."""

import io
import os
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import cast

import av
import numpy as np
import soxr

from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.store import digest

RATE = 16_000
MIN_SECONDS = 0.1
MAX_SECONDS = 300
_SILENT_PEAK = 1e-4
# Left to itself, FFmpeg also follows playlists, which would let a clip name other files and URLs.
_CONTAINERS = "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska"
# WAV writers that cannot seek back put a huge number where the length belongs.
_STREAMED_WAV_BYTES = 0x7F00_0000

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
        return digest(self._bytes())

    def samples(self) -> np.ndarray:
        """Mono float32 at `RATE`."""
        mono, rate = self.mono()
        return mono if rate == RATE else soxr.resample(mono, rate, RATE)

    def mono(self) -> tuple[np.ndarray, int]:
        """Float32 at its own rate. Raises `RowError` rather than return part of a clip, or nothing."""
        if isinstance(self.source, tuple):
            mono, rate = self._mix_down(*self.source), self.source[1]
        else:
            data = self._bytes()
            if digest(data) != self.digest:
                raise RowError(f"{self.name} changed while it was being read. Run the command again.")
            mono, rate = self._decode(data)
        self._check_length(len(mono) / rate)
        if len(mono) < MIN_SECONDS * rate:
            raise RowError(
                f"{self.name} lasts {len(mono) / rate:.2f} s, and a clip needs {MIN_SECONDS} s. Replace it."
            )
        if not np.isfinite(mono).all():
            raise RowError(f"{self.name} holds samples that are not finite numbers. Replace it.")
        if np.ptp(mono) < 2 * _SILENT_PEAK:
            raise RowError(f"{self.name} is silent, or its channels cancel out. Replace it.")
        return mono, rate

    def _bytes(self) -> bytes:
        if self.source == "":
            raise RowError(f"{self.name} is blank. Give the path of a clip.")
        try:
            return self.source if isinstance(self.source, bytes) else storage.read(str(self.source))
        except UserError as error:
            raise RowError(str(error)) from error

    def _mix_down(self, samples: np.ndarray, rate: int) -> np.ndarray:
        if rate <= 0 or samples.ndim not in (1, 2) or samples.dtype.name not in _FULL_SCALE:
            raise RowError(
                f"{self.name} has {samples.dtype} samples of shape {samples.shape} at rate {rate}. "
                "Give floats, int16 or int32, in one or two axes, at a positive rate."
            )
        scaled = samples.astype(np.float32) / _FULL_SCALE[samples.dtype.name]
        return scaled if scaled.ndim == 1 else scaled.mean(axis=int(np.argmin(scaled.shape)))

    def _decode(self, data: bytes) -> tuple[np.ndarray, int]:
        if not data:
            raise RowError(f"{self.name} is empty. Replace it.")
        try:
            with av.open(io.BytesIO(data), "r", options={"format_whitelist": _CONTAINERS}) as container:
                if not container.streams.audio:
                    raise RowError(f"{self.name} has no audio track. Replace it.")
                stream = container.streams.audio[0]
                to_float = av.AudioResampler(format="flt")
                chunks, frames, rate = [np.zeros(0, np.float32)], 0, RATE
                for decoded in container.decode(stream):
                    for frame in to_float.resample(decoded):
                        chunks.append(frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1))
                        frames, rate = frames + frame.samples, frame.sample_rate
                    self._check_length(frames / rate)
                if _is_cut_short(container, data, frames / rate):
                    raise RowError(
                        f"{self.name} is damaged: it holds {frames / rate:.1f} s of audio, less than its "
                        "header says. Replace it."
                    )
        except (av.FFmpegError, ValueError) as error:
            raise RowError(
                f"{self.name} is damaged, or is not WAV, FLAC, MP3, Ogg, M4A or WebM audio. Replace it."
            ) from error
        return np.concatenate(chunks), rate

    def _check_length(self, seconds: float) -> None:
        if seconds > MAX_SECONDS + 0.1:  # Encoders pad the end by a few hundredths of a second.
            raise RowError(f"{self.name} is longer than {MAX_SECONDS // 60} minutes, the limit. Split it.")


def encode_audio(mono: np.ndarray, rate: int, container: str, codec: str) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container) as file:
        stream = cast(av.AudioStream, file.add_stream(codec, rate=rate, layout="mono"))
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(mono[None]), format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


_FULL_SCALE = {"float16": 1, "float32": 1, "float64": 1, "int16": 2**15, "int32": 2**31}


def _is_cut_short(container: "av.container.InputContainer", data: bytes, seconds: float) -> bool:
    """FFmpeg decodes what it can of a broken file without complaint, so compare with the header."""
    if data.startswith(b"RIFF"):
        return len(data) + 1024 < int.from_bytes(data[4:8], "little") < _STREAMED_WAV_BYTES
    if data.startswith(b"OggS"):  # It states no length, but each page states its own.
        page = data[data.rfind(b"OggS\0") :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    has_frame_count = any(tag in data[:4096] for tag in (b"Xing", b"Info"))
    if container.format.name == "aac" or (container.format.name == "mp3" and not has_frame_count):
        return False  # Their length is only FFmpeg's estimate from the bit rate.
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
    else:
        stated = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
    return stated - seconds > (0.01 if container.format.name == "flac" else 0.25)
