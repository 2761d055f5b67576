"""The content-keyed store: immutable files, named by what went into them."""

import hashlib
import json
import os
from dataclasses import dataclass

from sc_ray.runtime import storage


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fingerprint(*values: object) -> str:
    """A digest of anything that JSON can hold."""
    return digest(json.dumps(values, sort_keys=True).encode())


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
        return storage.read_if_there(self._path(kind, key))

    def put(self, kind: str, key: str, data: bytes) -> None:
        storage.write(self._path(kind, key), data)

    def _path(self, kind: str, key: str) -> str:
        return f"{self.root}/{kind}/{key[:2]}/{key}"
