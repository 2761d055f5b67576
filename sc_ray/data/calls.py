"""A recording to score: which sound in it is the agent's and which the caller's, and excerpts of it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from sc_ray.data.audio import RATE, Clip
from sc_ray.data.items import CHANNELS, MIXED
from sc_ray.data.recording import Recording, Voice
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import fingerprint

_WHOLE = slice(None)
_SAME_SOUND_DB = 30

Times = tuple[float, float]
"""A start and an end, in seconds."""


@dataclass(frozen=True)
class Item:
    """The part of a row that a judge may see."""

    item_id: str
    audio: Clip
    caller_audio: Clip | None = None
    agent_channel: str = ""
    text: str = ""
    language: str = ""

    @property
    def clips(self) -> dict[str, Clip]:
        return {"audio": self.audio} | ({"caller_audio": self.caller_audio} if self.caller_audio else {})

    @property
    def is_file(self) -> bool:
        return all(clip.is_file for clip in self.clips.values())

    @cached_property
    def digest(self) -> str:
        """Of its sound, and of who is who. Raises `RowError` if a file cannot be read."""
        return fingerprint([clip.digest for clip in self.clips.values()], self.agent_channel)


def items_of(table: pd.DataFrame) -> list[Item]:
    clip_at = cache(lambda path: Clip(path or "audio", path))

    def item(row: Mapping) -> Item:
        caller = clip_at(path) if (path := row.get("caller_audio")) else None
        texts = row.get("text", ""), row.get("language", "")
        return Item(row["item_id"], clip_at(row["audio"]), caller, row["agent_channel"], *texts)

    return list(map(item, table.to_dict("records")))


@dataclass(frozen=True)
class Sides:
    agent: Voice
    """With no `caller`, the whole recording, whoever speaks in it."""
    caller: Voice | None

    @property
    def seconds(self) -> float:
        return max(voice.recording.seconds for voice in (self.agent, self.caller) if voice)


# A long call has many excerpts, which are read one after another.
@cached(LRUCache(2), key=lambda item: item.digest, condition=threading.Condition())
def sides_of(item: Item) -> Sides:
    """The latest stay decoded until `sides_of.cache_clear()`."""
    recording, name = Recording(item.audio), item.audio.name
    if item.caller_audio:
        if item.caller_audio.digest == item.audio.digest:
            raise RowError(f"{name} is both audio and caller_audio. Give each side's own file.")
        if _has_two_tracks(recording) and item.agent_channel != MIXED:
            raise RowError(f"{name} has two different channels. With caller_audio, give the agent in mono.")
        sides = Sides(Voice(recording, _WHOLE), Voice(Recording(item.caller_audio), _WHOLE))
    elif item.agent_channel == MIXED or not _has_two_tracks(recording):
        sides = Sides(Voice(recording, _WHOLE), None)
    elif item.agent_channel:
        [other] = set(CHANNELS) - {item.agent_channel}
        sides = Sides(Voice(recording, CHANNELS[item.agent_channel]), Voice(recording, CHANNELS[other]))
        name = f"The agent's channel ({item.agent_channel}) of {name}"
    else:
        raise RowError(
            f"{name} is stereo. Say which channel is the agent, with agent_channel or --agent-channel: "
            "left, right, or mixed if the channels are not the two sides of a call."
        )
    sides.agent.require_sound(name)
    if sides.caller and not np.isfinite(sides.caller.powers).all():
        sides.caller.require_sound(sides.caller.recording.name)
    return sides


def _has_two_tracks(recording: Recording) -> bool:
    """Mono is often saved as stereo. Taken for two sides, it would be one long overlap."""
    if recording.channels == 1:
        return False
    apart = together = 0.0
    for block in recording.blocks():
        left, right = recording.read(*block).T
        apart, together = apart + float((left - right).var()), together + float((left + right).var())
    return apart > together * 10 ** (-_SAME_SOUND_DB / 10)


@dataclass(frozen=True, eq=False)
class Excerpt(Clip):
    """A stretch of an item. Unlike a whole clip, it may be silent."""

    item: Item = field(repr=False)
    times: Times
    with_caller: bool

    @classmethod
    def cut(cls, item: Item, times: Times, with_caller: bool = False) -> "Excerpt":
        return cls(item.audio.name, "", item, times, with_caller)

    @property
    def is_file(self) -> bool:
        return self.item.is_file

    @cached_property
    def digest(self) -> str:
        return fingerprint(self.item.digest, self.times, self.with_caller)

    def mono(self) -> tuple[np.ndarray, int]:
        sides = sides_of(self.item)
        samples = sides.agent.mono(*self.times)
        if self.with_caller and sides.caller:
            caller = sides.caller.mono(*self.times)[: len(samples)]  # Two rates may round apart.
            samples[: len(caller)] += caller
            samples /= max(1, np.abs(samples).max())  # The mix must not add clipping of its own.
        return samples, RATE
