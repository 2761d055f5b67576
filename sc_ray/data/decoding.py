"""Audio files to samples and back, a piece at a time. Samples are float32, shaped (frames, channels)."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO, cast

import av
import numpy as np

from sc_ray.runtime.errors import RowError

MIN_SECONDS = 0.1
_SILENT_PEAK = 1e-4
_OPTIONS = {
    # Left to itself, FFmpeg also follows playlists, which would let a clip name other files and URLs.
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska",
    # It searches a WAV's packets for other codecs in disguise, which takes longer than decoding a short clip.
    "max_probe_packets": "1",
    "max_size": "16384",  # Of a WAV's packets. Each costs a turn at Python's lock.
}
# WAV writers that cannot seek back put a huge number where the length belongs.
_STREAMED_WAV_BYTES = 0x7F00_0000
_OGG_PAGE_BYTES = 2**16
_PIECE_FRAMES = 2**15


def decode(file: BinaryIO, name: str, max_seconds: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each piece with its rate. If the file was cut short, `RowError` follows the last."""
    if not (size := file.seek(0, os.SEEK_END)):
        raise RowError(f"{name} is empty. Replace it.")
    file.seek(0)
    head = file.read(4096)
    file.seek(0)
    try:
        with av.open(file, "r", options=_OPTIONS) as container:
            if not container.streams.audio:
                raise RowError(f"{name} has no audio track. Replace it.")
            # A second's grace, since a header may count the encoder's padding.
            require_short(name, _stated_seconds(container, head) - 1, max_seconds)
            to_float, frames, seconds = av.AudioResampler(format="flt", frame_size=_PIECE_FRAMES), 0, 0.0
            for decoded in chain(container.decode(container.streams.audio[0]), [None]):
                for frame in to_float.resample(decoded):
                    frames += frame.samples
                    require_short(name, seconds := frames / frame.sample_rate, max_seconds)
                    yield frame.to_ndarray().reshape(frame.samples, -1), frame.sample_rate
            if _is_cut_short(container, file, head, size, seconds):
                raise RowError(
                    f"{name} is damaged: it holds {seconds:.1f} s of audio, "
                    "less than its header says. Replace it."
                )
    except (av.FFmpegError, ValueError) as error:
        raise RowError(
            f"{name} is damaged, or is not WAV, FLAC, MP3, Ogg, M4A or WebM audio. Replace it."
        ) from error


def require_short(name: str, seconds: float, max_seconds: int) -> None:
    if seconds > max_seconds + 0.1:  # Encoders pad the end by a few hundredths of a second.
        raise RowError(f"{name} is longer than {max_seconds // 60} minutes, the limit. Split it.")


def require_sound(name: str, seconds: float, span: float) -> None:
    """`span` is the highest sample less the lowest."""
    if seconds < MIN_SECONDS:
        raise RowError(f"{name} lasts {seconds:.2f} s, and a clip needs {MIN_SECONDS} s. Replace it.")
    if not np.isfinite(span):
        raise RowError(f"{name} holds samples that are not finite numbers. Replace it.")
    if span < 2 * _SILENT_PEAK:
        raise RowError(f"{name} is silent, or its channels cancel out. Replace it.")


def encode(file: BinaryIO, pieces: Iterable[np.ndarray], rate: int, container: str, codec: str) -> None:
    """One channel or two."""
    first = next(rest := iter(pieces))
    layout, frames = ("mono", "stereo")[first.shape[1] - 1], 0
    with av.open(file, "w", format=container) as output:
        stream = cast(av.AudioStream, output.add_stream(codec, rate=rate, layout=layout))
        for piece in chain([first], rest):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(piece).reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate, frames
            output.mux(stream.encode(frame))
            frames += len(piece)
        output.mux(stream.encode(None))


def _is_cut_short(
    container: "av.container.InputContainer", file: BinaryIO, head: bytes, size: int, seconds: float
) -> bool:
    """FFmpeg decodes what it can of a broken file without complaint, so compare with the header."""
    if head.startswith(b"RIFF"):
        return size + 1024 < int.from_bytes(head[4:8], "little") < _STREAMED_WAV_BYTES
    if head.startswith(b"OggS"):  # It states no length, but each page states its own.
        file.seek(max(0, size - _OGG_PAGE_BYTES))
        page = (tail := file.read())[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])
    return _stated_seconds(container, head) - seconds > (0.01 if container.format.name == "flac" else 0.25)


def _stated_seconds(container: "av.container.InputContainer", head: bytes) -> float:
    """0 where the file does not say."""
    has_frame_count = any(tag in head for tag in (b"Xing", b"Info"))
    if container.format.name == "aac" or (container.format.name == "mp3" and not has_frame_count):
        return 0  # Their length is only FFmpeg's estimate from the bit rate.
    if head.startswith(b"RIFF") and int.from_bytes(head[4:8], "little") >= _STREAMED_WAV_BYTES:
        return 0
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
