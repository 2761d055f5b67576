"""The test's own copies of its audio. They are all FLAC with no tags, so no file gives its system away."""

from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from math import ceil
from pathlib import Path

import numpy as np
import soxr

from sc_ray.collection.listening.tasks import Sound, Task
from sc_ray.data.audio import RATE, Clip
from sc_ray.data.calls import Item, sides_of
from sc_ray.data.decoding import encode
from sc_ray.data.items import MIXED
from sc_ray.data.recording import BLOCK_SECONDS
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import threaded
from sc_ray.runtime.store import fingerprint

_RATE = 48_000


def with_copies(tasks: Sequence[Task], folder: Path) -> tuple[list[Task], dict[str, str]]:
    """The tasks whose audio can be heard, naming the copies, and each other one's error."""

    def name(sound: Sound) -> str:
        return f"{fingerprint(sound.files)[:24]}.flac"

    def write(sound: Sound) -> int | str:
        """Its channels, or its error."""
        try:
            pieces, rate = _pieces(sound)
            first = next(pieces)
            with (folder / name(sound)).open("wb") as file:
                encode(file, chain([first], pieces), rate, "flac", "flac")
        except RowError as error:
            return str(error)
        return first.shape[1]

    def copied(sound: Sound) -> Sound:
        ear = "right" if len(sound.files) > 1 else sound.agent_channel * (results[name(sound)] == 2)
        return sound.model_copy(update={"files": [name(sound)], "agent_channel": ear})

    folder.mkdir()
    sounds = dict(sorted({name(s): s for task in tasks for s in task.sounds}.items()))
    results = dict(zip(sounds, threaded("Copying audio", write, sounds.values()), strict=True))
    faults = {
        task.id: error for task in tasks for s in task.sounds if isinstance(error := results[name(s)], str)
    }
    kept = (task for task in tasks if task.id not in faults)
    return [task.model_copy(update={"sounds": list(map(copied, task.sounds))}) for task in kept], faults


def _pieces(sound: Sound) -> tuple[Iterator[np.ndarray], int]:
    """A pair's clips are mono, as for a judge, and at one rate. Of two files, the agent's goes right."""
    clip, *caller = (Clip(file or sound.role, file) for file in sound.files)
    if sound.role != "recording":
        return iter([soxr.resample(*clip.mono(), _RATE)[:, None]]), _RATE
    sides = sides_of(Item("", clip, next(iter(caller), None), MIXED))
    if not (other := sides.caller):
        recording = sides.agent.recording
        return starmap(recording.read, recording.blocks()), recording.rate

    def block(start: int) -> np.ndarray:
        left, right = (
            voice.mono(start, min(sides.seconds, start + BLOCK_SECONDS)) for voice in (other, sides.agent)
        )
        return np.stack([left[: len(right)], right[: len(left)]], axis=1)

    return map(block, range(0, ceil(sides.seconds), BLOCK_SECONDS)), RATE
