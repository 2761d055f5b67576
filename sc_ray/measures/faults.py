"""The signal check: clipping, dead air and truncation in the agent's sound, with their times."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from sc_ray.data.recording import Voice
from sc_ray.measures.signals import is_within
from sc_ray.measures.turns import Talk, merged, overlaps

DEAD_AIR_SECONDS = 5
_MOST_LISTED = 50
_FLAT_TOPS = 4
_CLIPPING_GAP_SECONDS = 2
_TICK_SECONDS = 0.01
_LOUD_DB, _SPEECH_DB, _UNFADED_DB, _AUDIBLE_DB, _MUTE_DB = -12, -20, -25, -35, -55
"""Of a tick, against the voice's loudest."""
_ABOVE_NOISE_DB, _DROP_DB = 6, 40
_MUTE_TICKS = 20
_REACTION_SECONDS = 1


class Flag(BaseModel):
    fault: Literal["clipping", "dead_air", "truncation"]
    start: float
    end: float

    def __str__(self) -> str:
        return f"{self.fault} {self.start:.1f}{f'-{self.end:.1f}' * (self.end > self.start)} s"


def flags_text(flags: list[Flag]) -> str:
    """For a table's cell."""
    more = [f"and {len(flags) - _MOST_LISTED} more"] * (len(flags) > _MOST_LISTED)
    return "; ".join([*map(str, flags[:_MOST_LISTED]), *more])


def signal_flags(agent: Voice, talk: Talk) -> list[Flag]:
    silences = talk.silences()
    dropouts, cuts = _breaks(agent, talk)
    spans = {
        "clipping": _clipped(agent, talk.agent),
        "dead_air": merged(np.r_[dropouts, silences[np.diff(silences)[:, 0] >= DEAD_AIR_SECONDS]]),
        "truncation": cuts,
    }
    flags = [
        Flag.model_validate({"fault": fault, "start": start, "end": end})
        for fault, found in spans.items()
        for start, end in found.round(2)
    ]
    return sorted(flags, key=lambda flag: flag.start)


def _clipped(voice: Voice, turns: np.ndarray) -> np.ndarray:
    found = [np.zeros((0, 2))]
    for start, stop in voice.recording.blocks():
        is_speech = is_within(np.arange(start, stop) / voice.rate, turns)
        for channel in voice.read(start, stop).T:
            tops = [_flat_tops(samples) for samples in (channel, -channel) if samples.max() > voice.peak / 4]
            found += [start + each for each in tops if len(each) >= _FLAT_TOPS]
            if is_speech.sum() >= voice.rate / 2:
                found.append(start + _crowded_tops(np.abs(channel - channel.mean()) * is_speech))
    return merged(np.concatenate(found) / voice.rate, _CLIPPING_GAP_SECONDS)


def _crowded_tops(sizes: np.ndarray) -> np.ndarray:
    """Coding and resampling round off flat tops, but leave the samples crowded near the peak.

    In speech the top quarter of the range holds about 0.3 times as many as the quarter below.
    """
    peak = np.quantile(sizes[sizes > 0], 0.995) if sizes.any() else 0
    below, top = np.histogram(sizes, peak * np.array([0.5, 0.75, 1]))[0]
    return _runs((sizes > 0.75 * peak) & (top > below))


def _flat_tops(samples: np.ndarray) -> np.ndarray:
    """Three samples or more at the peak, with steep sides. The coarse steps of mu-law leave gentle ones."""
    runs = _runs(samples >= 0.995 * samples.max())
    runs = runs[np.diff(runs)[:, 0] >= 3]
    reach = np.diff(runs) // 2 * [-1, 1] - [0, 1]
    return runs[samples.take(runs + reach, mode="clip").mean(axis=1) < 0.85 * samples.max()]


def _breaks(voice: Voice, talk: Talk) -> tuple[np.ndarray, np.ndarray]:
    """Speech fades. It drops out if it stops dead and comes back as suddenly, and is cut if it only stops."""
    tick = round(_TICK_SECONDS * voice.rate)
    levels = _levels(voice, tick)
    loud, dropouts, cuts = max(_LOUD_DB, np.percentile(levels, 10) + _ABOVE_NOISE_DB), [], []
    padded = np.r_[levels, np.full(_MUTE_TICKS, -np.inf)]
    mutes = _runs(padded < _MUTE_DB)
    for first, last in mutes[(np.diff(mutes)[:, 0] >= _MUTE_TICKS) & (mutes[:, 0] > 1)]:
        before, after = padded[first - 2 : first].max(), padded[last : last + 2].max(initial=-np.inf)
        start, end = first * tick / voice.rate, last * tick / voice.rate
        if overlaps(talk.caller, start - _REACTION_SECONDS, start):
            continue  # An agent that is interrupted is meant to stop at once.
        is_sudden = min(before, after) > max(_AUDIBLE_DB, np.median(padded[first:last]) + _DROP_DB)
        is_in_turn = overlaps(talk.agent, start - _REACTION_SECONDS, start) and not overlaps(
            talk.caller, start, end
        )
        goes_on = padded[last : last + _MUTE_TICKS].max(initial=-np.inf) > _SPEECH_DB
        if is_sudden and is_in_turn and goes_on and before > _UNFADED_DB:
            dropouts.append((start, end))
        elif before > loud:
            cuts.append((start, start))
    return np.reshape(dropouts, (-1, 2)), np.reshape(cuts, (-1, 2))


def _levels(voice: Voice, tick: int) -> np.ndarray:
    ticks, step = voice.recording.frames // tick, 3000
    powers = [
        voice.read(at * tick, min(at + step, ticks) * tick).reshape(min(step, ticks - at), -1).var(axis=1)
        for at in range(0, ticks, step)
    ]
    return 10 * np.log10((np.concatenate(powers) + 1e-20) / (voice.loudest + 1e-20))


def _runs(flags: np.ndarray) -> np.ndarray:
    """The first place of each run of true values, and the one after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
