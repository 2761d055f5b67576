"""Who speaks when in a call, and the measures of turn-taking. Turns are rows of start and end seconds."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from sc_ray.data.calls import Times
from sc_ray.data.recording import BLOCK_SECONDS, Voice
from sc_ray.measures.measurer import analyser
from sc_ray.measures.pauses import SPEECH
from sc_ray.measures.signals import is_within

_MARGIN_SECONDS = 0.3
_PAUSE_SECONDS = 0.5
"""A shorter silence does not end a turn."""
_BACKCHANNEL_SECONDS = 1
"""A shorter remark, such as "uh-huh", is not an attempt to take the floor."""


def turns_of(voice: Voice) -> np.ndarray:
    """The detector hears only the loud stretches. It is slow, and would take a faint echo for speech."""
    loud = np.reshape(voice.utterances, (-1, 2)) / voice.rate + [-_MARGIN_SECONDS, _MARGIN_SECONDS]
    spans = [np.zeros((0, 2))]
    for first, last in merged(loud.clip(0, voice.recording.seconds)):
        for start, stop in evenly(first, last, BLOCK_SECONDS):
            if (samples := voice.mono(start, stop)).any():
                spans.append(analyser(SPEECH.name)(samples)["spans"] + start)
    return merged(np.concatenate(spans), _PAUSE_SECONDS)


def evenly(start: float, end: float, most: float) -> list[Times]:
    return list(pairwise(np.linspace(start, end, int((end - start) // most) + 2).tolist()))


def merged(spans: np.ndarray, gap: float = 0) -> np.ndarray:
    """With those joined that overlap, or are no more than `gap` apart."""
    if not len(spans):
        return spans
    starts, ends = np.sort(spans, axis=0).T
    is_apart = starts[1:] - ends[:-1] > gap
    return np.stack([starts[np.r_[True, is_apart]], ends[np.r_[is_apart, True]]], axis=1)


def overlaps(turns: np.ndarray, start: float, end: float) -> bool:
    return bool(((turns[:, 0] < end) & (turns[:, 1] > start)).any())


@dataclass(frozen=True)
class Talk:
    seconds: float
    agent: np.ndarray
    caller: np.ndarray

    @property
    def anyone(self) -> np.ndarray:
        return merged(np.concatenate([self.agent, self.caller]))

    def silences(self) -> np.ndarray:
        """Between turns, and to the end of the call if the caller is left without an answer."""
        edges = self.anyone.ravel()[1:]
        is_waiting = len(self.caller) and self.caller[-1, 1] == edges[-1]
        return (np.r_[edges, self.seconds] if is_waiting else edges[:-1]).reshape(-1, 2)

    def waits(self) -> np.ndarray:
        """The silences that the caller starts and the agent ends."""
        gaps = self.silences()
        return gaps[np.isin(gaps[:, 0], self.caller[:, 1]) & np.isin(gaps[:, 1], self.agent[:, 0])]

    def crosstalk(self) -> np.ndarray:
        edges = np.unique([*self.agent.ravel(), *self.caller.ravel()])
        spans = np.stack([edges[:-1], edges[1:]], axis=1)
        return spans[is_within(spans[:, 0], self.agent) & is_within(spans[:, 0], self.caller)]

    def stops(self) -> np.ndarray:
        """From each time that the caller cuts in until the agent stops."""
        starts = self.caller[_lengths(self.caller) >= _BACKCHANNEL_SECONDS, 0]
        starts = starts[is_within(starts, self.agent)]
        return np.stack([starts, self.agent[np.searchsorted(self.agent[:, 1], starts, "right"), 1]], axis=1)

    def parts(self, most: float) -> list[Times]:
        """About equal parts, of at most `most` seconds. Each ends in a nearby silence, if any."""
        gaps, cuts = self.silences(), [0.0]
        while (left := self.seconds - cuts[-1]) > most:
            count = np.ceil(left / most)
            even = cuts[-1] + left / count
            quiet = gaps.mean(axis=1)
            quiet = quiet[(quiet > even - 0.1 * most) & (quiet < min(even + 0.1 * most, cuts[-1] + most))]
            cuts.append(float(quiet[np.abs(quiet - even).argmin()] if len(quiet) else even))
        return list(zip(cuts, [*cuts[1:], self.seconds], strict=True))


@dataclass(frozen=True)
class CallMeasure:
    phrase: str
    spans: Callable[[Talk], np.ndarray]
    summary: Callable[[np.ndarray, Talk], float]
    """Of the spans' lengths. NaN where the call has no such event."""

    def compute(self, talk: Talk) -> float:
        return float(self.summary(_lengths(self.spans(talk)), talk))

    def longest(self, talk: Talk) -> np.ndarray | None:
        spans = self.spans(talk)
        return spans[_lengths(spans).argmax()] if len(spans) else None


def _lengths(spans: np.ndarray) -> np.ndarray:
    return spans[:, 1] - spans[:, 0]


def _median(lengths: np.ndarray, talk: Talk) -> float:
    return float(np.median(lengths)) if len(lengths) else np.nan


def _share(lengths: np.ndarray, talk: Talk) -> float:
    return lengths.sum() / _lengths(talk.anyone).sum() if len(talk.anyone) else np.nan


CALL_MEASURES = {
    "response_delay": CallMeasure("delay before an answer in seconds", Talk.waits, _median),
    "overlap": CallMeasure("share of talk in which both speak", Talk.crosstalk, _share),
    "time_to_stop": CallMeasure("time to stop when interrupted in seconds", Talk.stops, _median),
    "dead_air": CallMeasure("longest silence in seconds", Talk.silences, lambda each, _: each.max(initial=0)),
}
