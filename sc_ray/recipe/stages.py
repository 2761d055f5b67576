"""Resuming a run: a stage is done again only if what went into it has changed."""

import time
from collections.abc import Callable, Mapping

from sc_ray.data.pairs import Pair, hash_clips
from sc_ray.data.study import Study
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import MANIFEST, Folder
from sc_ray.runtime.progress import note
from sc_ray.runtime.store import digest, fingerprint

Make = Callable[[Folder], Mapping[str, bytes]]
"""Does a stage's work and returns its files. A judge that it makes goes in the folder's `judge`."""


class Stages:
    def __init__(self, run: Folder, only: str | None, check_lease: Callable[[], None] = lambda: None) -> None:
        self._run, self._only, self.check_lease = run, only, check_lease

    def folder(self, name: str) -> Folder:
        return Folder(self._run / name, "stage")

    def judge_identity(self, name: str) -> str | None:
        """Changes whenever the stage's judge does. None if it has none."""
        manifest = self.folder(name) / f"judge/{MANIFEST}"
        return digest(storage.read(manifest)) if storage.exists(manifest) else None

    def ensure(self, name: str, inputs: object, make: Make, part_of: str = "") -> dict[str, bytes]:
        """The stage's files, made now unless they were made from these same `inputs`.

        `part_of` names the config's stage, where that has several folders.
        """
        self.check_lease()
        folder, key = self.folder(name), fingerprint(inputs)
        manifest = folder.check_ours()
        if (
            manifest
            and manifest.complete
            and manifest.details == {"inputs": key, "judge": self.judge_identity(name)}
            and all(storage.exists(folder / file) for file in manifest.files)
        ):
            note(f"{name}: up to date.")
            return folder.load()[0]
        if self._only not in (None, part_of or name):
            raise UserError(
                f"{self._only} needs {name}, which is missing or out of date. Run without --only."
            )
        note(f"{name}: running.")
        began = time.perf_counter()
        folder.claim()
        files = dict(make(folder))
        self.check_lease()
        folder.save(files, {"inputs": key, "judge": self.judge_identity(name)})
        note(f"{name}: done in {time.perf_counter() - began:.0f} s.")
        return files


def content_of(pairs: list[Pair]) -> dict[str, object]:
    hash_clips(pairs)
    return {pair.pair_id: pair.content() for pair in pairs}


def votes_of(study: Study) -> list[list[str]]:
    return sorted(study.votes[["pair_id", "dimension", "verdict"]].to_numpy().tolist())
