"""The test's own copies of its audio. They are all FLAC with no tags, so no file gives its system away."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from sc_ray.collection.listening.tasks import Sound, Task
from sc_ray.data.audio import Clip
from sc_ray.data.calls import Excerpt, Item, sides_of
from sc_ray.data.decoding import encode
from sc_ray.data.recording import MAX_SECONDS
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import progress
from sc_ray.runtime.store import fingerprint


def with_copies(tasks: Sequence[Task], folder: Path) -> tuple[list[Task], dict[str, str]]:
    """The tasks whose audio can be heard, naming the copies, and each other one's error."""

    def name(sound: Sound) -> str:
        return f"{fingerprint(sound.role == 'recording', sound.files)[:24]}.flac"

    def copy(sound: Sound) -> str:
        try:
            _write(sound, folder / name(sound))
        except RowError as error:
            return str(error)
        return ""

    folder.mkdir()
    sounds, errors = dict(sorted({name(s): s for task in tasks for s in task.sounds}.items())), {}
    with ThreadPoolExecutor(4) as pool, progress("Copying audio", len(sounds)) as advance:
        for key, error in zip(sounds, pool.map(copy, sounds.values()), strict=True):
            errors[key] = error
            advance(1)
    faults = {task.id: error for task in tasks if (error := max(errors[name(s)] for s in task.sounds))}
    return [
        task.model_copy(update={"sounds": [s.model_copy(update={"files": [name(s)]}) for s in task.sounds]})
        for task in tasks
        if task.id not in faults
    ], faults


def _write(sound: Sound, path: Path) -> None:
    """Raters hear a pair's clips in mono, as a judge does. A call keeps its two channels."""
    clip, *caller = (Clip(file or sound.role, file) for file in sound.files)
    if caller:
        item = Item("", clip, caller[0])
        clip = Excerpt.cut(item, (0, sides_of(item).seconds), with_caller=True)
    if sound.role == "recording" and not caller:
        rest = clip.pieces(MAX_SECONDS)
        if not (start := next(rest, None)) or start[0].shape[1] > 2:
            raise RowError(f"{clip.name} has no sound, or more than two channels. Replace it.")
        pieces, rate = chain([start[0]], (piece for piece, _ in rest)), start[1]
    else:
        mono, rate = clip.mono()
        pieces = chain([mono[:, None]])
    with path.open("wb") as file:
        encode(file, pieces, rate, "flac", "flac")
