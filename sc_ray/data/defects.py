"""Known defects, to put into a recording. Each draws its place and strength, and says what it drew."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import soxr
from pydantic import Field

from sc_ray.data.recording import Span, Voice
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.settings import Settings

Defect = Literal["clipping", "dead_air", "noise", "truncation", "overdub", "resampling"]
_LEAST_UTTERANCE_SECONDS = 0.6
_FADE_SECONDS = 0.005
_NOISE_PEAK = 5  # Standard deviations.


class DegradeSettings(Settings):
    defects: tuple[Defect, ...] = Field(get_args(Defect), min_length=1)
    seed: int = Field(0, ge=0)
    clip_at: float = Field(0.1, gt=0, lt=1)
    dead_air_seconds: float = Field(2, gt=0)
    snr_db: tuple[float, float] = (-8, -2)
    overdub_seconds: float = Field(0.15, gt=0.02, le=0.2)
    low_rate: int = Field(4000, ge=1000)


@dataclass(frozen=True)
class Damage:
    span: Span
    settings: dict[str, float]
    read: Callable[[int, int], np.ndarray]
    """The voice with the defect. It is called once for each block, in order."""
    ends_recording: bool = False


@dataclass(frozen=True)
class Damager:
    """It has a method for each `Defect`."""

    voice: Voice
    is_one_side: bool
    """Whether the other side of a call goes on, untouched."""
    settings: DegradeSettings
    random: np.random.Generator

    def clipping(self) -> Damage:
        """The level is then restored, or a quieter clip would give the defect away."""
        voice, limit = self.voice, self.settings.clip_at * self.voice.peak
        before, after, count, edges = 0.0, 0.0, 0, list[int]()
        for start, stop in voice.recording.blocks():
            samples = voice.read(start, stop).astype(float)
            over = np.flatnonzero((abs(samples) > limit).any(axis=1)) + start
            before, after = before + (samples**2).sum(), after + (samples.clip(-limit, limit) ** 2).sum()
            count, edges = count + len(over), [*edges, *over[:1], *over[-1:]]
        gain = float(min(np.sqrt(before / after), 1 / limit))
        drawn = {
            "clip_at": self.settings.clip_at,
            "clipped_share": count / voice.recording.frames,
            "gain": gain,
        }
        return Damage(
            (edges[0], edges[-1] + 1), drawn, lambda *block: voice.read(*block).clip(-limit, limit) * gain
        )

    def dead_air(self) -> Damage:
        """Inside the longest utterance, and at most half of it. The call keeps its timing."""
        first, last = self._longest()
        length = min(round(self.settings.dead_air_seconds * self.voice.rate), (last - first) // 2)
        start = first + int(self.random.uniform(0.3, 0.7) * (last - first - length))
        return self._muted((start, start + length))

    def noise(self) -> Damage:
        """White, against the level of the speech. The sum is turned down if it would clip."""
        voice, snr = self.voice, self.random.uniform(min(self.settings.snr_db), max(self.settings.snr_db))
        self._utterances()
        deviation = np.sqrt(voice.powers[voice.is_speech].mean() / 10 ** (snr / 10))
        gain = float(min(1, 1 / (voice.peak + _NOISE_PEAK * deviation)))

        def read(start: int, stop: int) -> np.ndarray:
            samples = voice.read(start, stop)
            return gain * (samples + self.random.normal(0, deviation, (len(samples), 1)))

        return Damage((0, voice.recording.frames), {"snr_db": snr, "gain": gain}, read)

    def truncation(self) -> Damage:
        """The recording stops in its last utterance. One side of a call loses the end of its longest."""
        first, last = self._longest() if self.is_one_side else self._utterances()[-1]
        cut = self._loud(first, last, 0.4, 0.7)
        if self.is_one_side:
            return self._muted((cut, last))
        lost = self.voice.recording.frames - cut
        return Damage(
            (cut, cut + lost), {"seconds": lost / self.voice.rate}, self.voice.read, ends_recording=True
        )

    def overdub(self) -> Damage:
        """A loud sound in the longest utterance is replaced by one from its other half."""
        half, utterance = round(self.settings.overdub_seconds * self.voice.rate / 2), self._longest()
        target, source = self.random.permutation(
            [self._loud(*utterance, *part) for part in ((0.2, 0.35), (0.65, 0.8))]
        )
        sound = self.voice.read(source - half, source + half)
        drawn = {"seconds": 2 * half / self.voice.rate, "copied_from": (source - half) / self.voice.rate}
        return self._replaced((target - half, target + half), drawn, lambda at: sound[at])

    def resampling(self) -> Damage:
        voice, rate, low = self.voice, self.voice.rate, self.settings.low_rate
        if rate <= low:
            raise RowError(f"{voice.recording.name} has a rate of {rate} Hz already. Lower degrade.low_rate.")

        def read(start: int, stop: int) -> np.ndarray:
            padded = np.ascontiguousarray(voice.read(start - rate, stop + rate))  # So that blocks join.
            return soxr.resample(soxr.resample(padded, rate, low), low, rate)[rate : rate + stop - start]

        return Damage((0, voice.recording.frames), {"low_rate": low}, read)

    def _utterances(self) -> list[Span]:
        voice = self.voice
        spans = [
            span for span in voice.utterances if span[1] - span[0] >= _LEAST_UTTERANCE_SECONDS * voice.rate
        ]
        if not spans:
            raise RowError(f"{voice.recording.name} has no {_LEAST_UTTERANCE_SECONDS} s of speech to damage.")
        return spans

    def _longest(self) -> Span:
        return max(self._utterances(), key=lambda span: span[1] - span[0])

    def _loud(self, first: int, last: int, low: float, high: float) -> int:
        """A frame among the loudest fifth, between these shares of the way."""
        hop = self.voice.hop
        start, stop = (int(first + share * (last - first)) // hop for share in (low, high))
        powers = self.voice.powers[start : stop + 1]
        return (
            int(start + self.random.choice(np.flatnonzero(powers >= np.quantile(powers, 0.8)))) * hop
            + hop // 2
        )

    def _muted(self, span: Span) -> Damage:
        return self._replaced(
            span, {"seconds": (span[1] - span[0]) / self.voice.rate}, lambda at: np.zeros(1)
        )

    def _replaced(
        self, span: Span, drawn: dict[str, float], sound: Callable[[np.ndarray], np.ndarray]
    ) -> Damage:
        """With short fades, so that the defect is not a click."""

        def read(start: int, stop: int) -> np.ndarray:
            samples, at = self.voice.read(start, stop), np.arange(max(start, span[0]), min(stop, span[1]))
            share = (np.minimum(at - span[0] + 1, span[1] - at) / (_FADE_SECONDS * self.voice.rate)).clip(
                max=1
            )[:, None]
            samples[at - start] = (1 - share) * samples[at - start] + share * sound(at - span[0])
            return samples

        return Damage(span, drawn, read)


def damaged_blocks(voice: Voice, damage: Damage) -> Iterator[np.ndarray]:
    """The whole recording, with its other channel as it was."""
    for block in voice.recording.blocks(damage.span[0] if damage.ends_recording else None):
        samples = voice.recording.read(*block)
        samples[:, voice.channels] = damage.read(*block)
        yield samples
