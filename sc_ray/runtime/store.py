"""The content-keyed store: immutable files, named by what went into them."""

import hashlib
import inspect
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_ray.runtime import storage


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*values: object) -> str:
    """A digest of anything that JSON can hold."""
    return digest(json.dumps(values, sort_keys=True).encode())


def source_digest(code: Any) -> str | None:
    """Of the file that defines a function or a class. None if there is none, as in a notebook."""
    try:
        return digest(Path(inspect.getfile(code)).read_bytes())
    except (OSError, TypeError):
        return None


def local_cache() -> str:
    return storage.join(storage.absolute(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "sc-ray")


@dataclass(frozen=True)
class Store:
    root: str

    @classmethod
    def default(cls) -> "Store":
        return cls(storage.absolute(os.environ.get("SC_RAY_CACHE") or f"{local_cache()}/store"))

    def has(self, kind: str, key: str) -> bool:
        return storage.exists(self._path(kind, key))

    def get(self, kind: str, key: str) -> bytes | None:
        return storage.read(self._path(kind, key)) if self.has(kind, key) else None

    def put(self, kind: str, key: str, data: bytes) -> None:
        storage.write(self._path(kind, key), data)

    def _path(self, kind: str, key: str) -> str:
        return f"{self.root}/{kind}/{key[:2]}/{key}"
