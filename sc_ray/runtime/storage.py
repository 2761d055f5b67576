"""The one way to reach stored bytes. A path is local or a URI such as `s3://bucket/key`."""

import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import fsspec

from sc_ray.runtime.errors import UserError, missing_extra

Location = str | os.PathLike[str]
DRAFT = ".sc-ray-draft-"
"""Starts the name of a file that is being written. A kill leaves it behind."""


def is_uri(path: str) -> bool:
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+://", path) is not None


def absolute(path: Location) -> str:
    """The spelling of a path that means the same in any working folder."""
    path = os.fspath(path).removeprefix("file://")
    return path.rstrip("/") if is_uri(path) else os.path.realpath(os.path.expanduser(path))


def join(folder: str, path: str) -> str:
    """Where `path` points when it is written in a file in `folder`."""
    if is_uri(path) or posixpath.isabs(path):
        return path
    scheme, separator, rest = folder.rpartition("://")
    return scheme + separator + posixpath.normpath(posixpath.join(rest, path))


def parent(path: Location) -> str:
    return absolute(posixpath.dirname(os.fspath(path)) or ".")


def relative(path: str, folder: str) -> str:
    """How to write `path` in a file in `folder`: the inverse of `join`."""
    return path if is_uri(path) or is_uri(folder) else os.path.relpath(path, folder)


def suffix(path: Location) -> str:
    return posixpath.splitext(os.fspath(path))[1].lower()


def filesystem(path: Location) -> tuple[fsspec.AbstractFileSystem, str]:
    path = os.fspath(path)
    if not is_uri(path):
        return fsspec.filesystem("file"), os.path.abspath(os.path.expanduser(path))
    try:
        return fsspec.url_to_fs(path, use_listings_cache=False)  # Other processes write here too.
    except (ImportError, ValueError) as error:
        if isinstance(error, ImportError) and path.startswith("s3"):
            raise missing_extra(path, "s3") from error
        raise UserError(f"Cannot open {path}: {error}.") from error


@contextmanager
def _explained(verb: str, path: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = "no such file" if isinstance(error, FileNotFoundError) else error.strerror or str(error)
        raise UserError(f"Cannot {verb} {path}: {reason.lower()}.") from error


def exists(path: Location) -> bool:
    system, inner = filesystem(path)
    return system.exists(inner)


def is_folder(path: Location) -> bool:
    system, inner = filesystem(path)
    return system.isdir(inner)


def files_in(folder: Location) -> list[str]:
    """At any depth, as paths inside the folder. Hidden ones are left out."""
    system, inner = filesystem(folder)
    with _explained("read", folder):
        names = (posixpath.relpath(path, inner) for path in system.find(inner))
        return sorted(name for name in names if not re.search(r"(^|/)\.", name))


def is_vacant(path: Location, but_for: str = "") -> bool:
    """Whether there is nothing at this path, or a folder with nothing in it but a file of this name."""
    system, inner = filesystem(path)
    if not system.exists(inner):
        return True
    return system.isdir(inner) and {posixpath.basename(name) for name in system.ls(inner, False)} <= {but_for}


def read(path: Location) -> bytes:
    system, inner = filesystem(path)
    with _explained("read", path):
        return system.cat_file(inner)


def read_if_there(path: Location) -> bytes | None:
    """In one request, so it is safe on a file that another process may remove."""
    system, inner = filesystem(path)
    with _explained("read", path), suppress(FileNotFoundError):
        return system.cat_file(inner)
    return None


@contextmanager
def opened(path: Location) -> Iterator[BinaryIO]:
    """For a file that may be too large to read whole."""
    system, inner = filesystem(path)
    with _explained("read", path), system.open(inner, "rb") as file:
        yield file


def write(path: Location, data: bytes) -> None:
    """Write a whole file. A reader sees the old content or the new, never a part."""
    system, inner = filesystem(path)
    with _explained("write", path):
        system.makedirs(posixpath.dirname(inner), exist_ok=True)
        if "file" not in system.protocol:
            system.pipe_file(inner, data)  # Object stores publish an object whole.
            return
        draft = posixpath.join(posixpath.dirname(inner), f"{DRAFT}{uuid.uuid4().hex}")
        try:
            system.pipe_file(draft, data)
            os.replace(draft, inner)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """Fill a draft of a new local folder, which takes its name only when it is whole."""
    with _explained("write", folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir()
            yield draft
            draft.rename(folder)


def remove(path: Location) -> None:
    """Remove a file or a folder, if it is there."""
    system, inner = filesystem(path)
    with _explained("remove", path):
        if system.exists(inner):
            system.rm(inner, recursive=True)


def starting(folder: Location, prefix: str) -> list[str]:
    """The folder's files whose names start with `prefix`."""
    system, inner = filesystem(folder)
    with _explained("read", folder):
        names = map(posixpath.basename, system.ls(inner, detail=False) if system.exists(inner) else ())
        return [f"{os.fspath(folder)}/{name}" for name in names if name.startswith(prefix)]


def remove_starting(folder: Location, prefix: str) -> None:
    for path in starting(folder, prefix):
        remove(path)
