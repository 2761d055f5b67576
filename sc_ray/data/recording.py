"""A recording of up to two hours with its channels, decoded to disk so that memory stays bounded."""

import os
import tempfile
import weakref
from functools import cached_property

import numpy as np
import soxr

from sc_ray.data.audio import RATE, Clip
from sc_ray.data.decoding import require_sound
from sc_ray.runtime.errors import RowError

MAX_SECONDS = 7200
BLOCK_SECONDS = 30
_HOPS_PER_SECOND = 50
_SPEECH_BELOW_LOUDEST_DB = 25
_PAUSE_SECONDS = 0.4

Span = tuple[int, int]
"""A first frame, and the one after the last."""


class Recording:
    def __init__(self, clip: Clip) -> None:
        self.name, self.frames, self.channels, self.rate = clip.name, 0, 1, 1
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for piece, rate in clip.pieces(MAX_SECONDS):
            self.frames, self.channels, self.rate = self.frames + len(piece), piece.shape[1], rate
            if self.channels > 2:
                raise RowError(f"{self.name} has {self.channels} channels. Give it in mono or stereo.")
            self._file.write(piece.tobytes())
        self._file.flush()

    @property
    def seconds(self) -> float:
        return self.frames / self.rate

    def read(self, start: int, stop: int) -> np.ndarray:
        """Shaped (frames, channels), with zeros beyond either end."""
        samples = np.zeros((stop - start, self.channels), np.float32)
        if (first := max(start, 0)) < (last := min(stop, self.frames)):
            held = samples[first - start : last - start]
            os.preadv(self._file.fileno(), [held.data], first * 4 * self.channels)
        return samples

    def blocks(self, stop: int | None = None) -> list[Span]:
        size, stop = BLOCK_SECONDS * self.rate, stop or self.frames
        return [(start, min(start + size, stop)) for start in range(0, stop, size)]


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
        self.powers, self.peak = np.concatenate(powers), float(np.abs(ends).max())
        self._span = float(np.ptp(ends))

    def require_sound(self, name: str) -> None:
        require_sound(name, self.recording.seconds, self._span)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.recording.read(start, stop)[:, self.channels]

    def mono(self, start: float, stop: float) -> np.ndarray:
        """Between two times in seconds, at `RATE`."""
        samples = self.read(round(start * self.rate), round(stop * self.rate)).mean(axis=1)
        return samples if self.rate == RATE else soxr.resample(samples, self.rate, RATE)

    @cached_property
    def loudest(self) -> float:
        """The power of the loudest fifth of a second, so that one click does not set it."""
        return float(np.sort(self.powers)[-_HOPS_PER_SECOND // 5 :][0]) if len(self.powers) else 0

    @cached_property
    def is_speech(self) -> np.ndarray:
        """For each hop."""
        return self.powers > self.loudest * 10 ** (-_SPEECH_BELOW_LOUDEST_DB / 10)

    @cached_property
    def utterances(self) -> list[Span]:
        hops = np.flatnonzero(self.is_speech)
        runs = np.split(hops, np.flatnonzero(np.diff(hops) > _PAUSE_SECONDS * _HOPS_PER_SECOND) + 1)
        return [
            (int(run[0]) * self.hop, min(int(run[-1] + 1) * self.hop, self.recording.frames))
            for run in runs
            if len(run)
        ]
