"""A recording of up to two hours with its channels, decoded to disk so that memory stays bounded."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from sc_ray.data.decoding import decode, require_sound
from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError, UserError

MAX_SECONDS = 7200
BLOCK_SECONDS = 30
_HOPS_PER_SECOND = 50
_SPEECH_BELOW_LOUDEST_DB = 25
_PAUSE_SECONDS = 0.4

Span = tuple[int, int]
"""A first frame, and the one after the last."""


@dataclass(frozen=True)
class Recording:
    name: str
    file: BinaryIO
    frames: int
    channels: int
    rate: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """Shaped (frames, channels), with zeros beyond either end."""
        samples = np.zeros((stop - start, self.channels), np.float32)
        first, last = max(start, 0), min(stop, self.frames)
        self.file.seek(first * samples.strides[0])
        held = np.frombuffer(self.file.read((last - first) * samples.strides[0]), np.float32)
        samples[first - start : last - start] = held.reshape(-1, self.channels)
        return samples

    def blocks(self, stop: int | None = None) -> list[Span]:
        size, stop = BLOCK_SECONDS * self.rate, stop or self.frames
        return [(start, min(start + size, stop)) for start in range(0, stop, size)]


@contextmanager
def open_recording(path: str) -> Iterator[Recording]:
    with tempfile.TemporaryFile() as file:
        frames, channels, rate = 0, 1, 1
        try:
            with storage.opened(path) as source:
                for piece, own_rate in decode(source, path, MAX_SECONDS):
                    frames, channels, rate = frames + len(piece), piece.shape[1], own_rate
                    if channels > 2:
                        raise RowError(f"{path} has {channels} channels. Give it in mono or stereo.")
                    file.write(piece.tobytes())
        except UserError as error:
            raise RowError(str(error)) from error
        yield Recording(path, file, frames, channels, rate)


class Voice:
    """Some channels of a recording, and where they hold speech, going by their level."""

    def __init__(self, recording: Recording, channels: slice) -> None:
        self.recording, self.channels, self.rate = recording, channels, recording.rate
        self.hop = max(1, self.rate // _HOPS_PER_SECOND)
        size, powers, ends = self.hop * _HOPS_PER_SECOND * BLOCK_SECONDS, [np.zeros(0)], [0.0]
        for start in range(0, recording.frames, size):
            hops = -(-min(size, recording.frames - start) // self.hop)
            samples = self.read(start, start + hops * self.hop)
            powers.append(samples.reshape(hops, -1).var(axis=1))
            ends += samples.min(), samples.max()
        require_sound(recording.name, recording.frames / self.rate, float(np.ptp(ends)))
        self.powers, self.peak = np.concatenate(powers), float(np.abs(ends).max())

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.recording.read(start, stop)[:, self.channels]

    @cached_property
    def is_speech(self) -> np.ndarray:
        """For each hop. The level is that of the loudest fifth of a second, so one click does not set it."""
        loudest = np.sort(self.powers)[-_HOPS_PER_SECOND // 5 :][0]
        return self.powers > loudest * 10 ** (-_SPEECH_BELOW_LOUDEST_DB / 10)

    @cached_property
    def utterances(self) -> list[Span]:
        hops = np.flatnonzero(self.is_speech)
        runs = np.split(hops, np.flatnonzero(np.diff(hops) > _PAUSE_SECONDS * _HOPS_PER_SECOND) + 1)
        return [
            (int(run[0]) * self.hop, min(int(run[-1] + 1) * self.hop, self.recording.frames))
            for run in runs
            if len(run)
        ]
