"""Keeping a second command out of a folder, on storage that has no locks.

Each command writes a file of its own there, and rewrites it as a heartbeat. Another's file that changes is a
live command. No clocks are compared, since two machines' may differ.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.progress import note

BEAT_SECONDS, SILENT_BEATS = 2, 15
_PREFIX = ".sc-ray-lease-"


@contextmanager
def leased(folder: str) -> Iterator[Callable[[], None]]:
    """Yields a check, which raises if this command was silent for so long that another took the folder."""
    own, done = f"{folder}/{_PREFIX}{uuid.uuid4().hex}", threading.Event()

    def write() -> None:
        holder = {"host": socket.gethostname(), "place": _place(), "pid": os.getpid(), "beat": time.time()}
        storage.write(own, json.dumps(holder).encode())

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(UserError):  # The work itself reports a storage that fails.
                if _read(own):
                    write()

    def check() -> None:
        if not _read(own):
            raise UserError(
                f"Another command took over {folder} while this one was paused. Let that one finish."
            )

    write()
    (heart := threading.Thread(target=beat, daemon=True)).start()
    try:
        for other in set(storage.starting(folder, _PREFIX)) - {own}:
            _require_dead(other, folder)
            storage.remove(other)
        yield check
    finally:
        done.set()
        heart.join()
        storage.remove(own)


def _require_dead(lease: str, folder: str) -> None:
    if not (first := _read(lease)) or (first["place"] == _place() and not psutil.pid_exists(first["pid"])):
        return
    note(f"Checking whether process {first['pid']} on {first['host']} still uses {folder}.")
    for _ in range(SILENT_BEATS):
        time.sleep(BEAT_SECONDS)
        if not (now := _read(lease)):
            return
        if now != first:
            raise UserError(
                f"Process {first['pid']} on {first['host']} is using {folder}. Wait for it, or choose "
                "another --out."
            )


def _read(lease: str) -> dict | None:
    data = storage.read_if_there(lease)
    return json.loads(data) if data else None


def _place() -> str:
    """Where a process id means the same process. Two containers may share a host's name."""
    return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
