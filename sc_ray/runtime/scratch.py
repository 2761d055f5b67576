"""Scratch folders in the cache, for what may not fit in the usual temporary folder."""

import shutil
import tempfile
import weakref
from pathlib import Path

from filelock import FileLock, Timeout

from sc_ray.runtime.store import local_cache

_LOCK = ".lock"


class Scratch:
    """It goes with this object. Ray kills its actors, so a new one also removes those of dead processes."""

    def __init__(self) -> None:
        (root := Path(local_cache(), "scratch")).mkdir(parents=True, exist_ok=True)
        with FileLock(root / _LOCK):
            for folder in root.glob("*/"):
                _remove_if_free(folder)
            self.path = Path(tempfile.mkdtemp(dir=root))
            self._lock = FileLock(self.path / _LOCK, thread_local=False)
            self._lock.acquire()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _remove_if_free(folder: Path) -> None:
    try:
        with FileLock(folder / _LOCK, blocking=False):
            shutil.rmtree(folder, ignore_errors=True)
    except (Timeout, FileNotFoundError):  # Its owner is alive, or has just removed it.
        return
