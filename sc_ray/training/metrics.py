"""A training's metrics as JSON Lines and for TensorBoard, written while it runs."""

import tempfile
import time
from pathlib import Path

from tensorboardX import SummaryWriter

from sc_ray.data.tables import Record, encode_records
from sc_ray.runtime import storage
from sc_ray.training.job import METRICS

_EVENTS = "events.out.tfevents."
_EVERY_SECONDS = 30


class MetricsLog:
    """Object stores cannot append, so each write adds a file of events. TensorBoard reads them in order."""

    def __init__(self, folder: str) -> None:
        self._folder, self._written, self._at = folder, 0, 0.0
        self._events = f"{folder}/tensorboard"
        storage.remove_starting(self._events, _EVENTS)  # A resumed training does its last steps again.

    def write(self, metrics: list[Record], now: bool) -> None:
        if not now and time.monotonic() < self._at + _EVERY_SECONDS:
            return
        storage.write(f"{self._folder}/{METRICS}", encode_records(metrics))
        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for row in metrics[self._written :]:
                    for name, value in row.items():
                        if name != "step" and value is not None:
                            writer.add_scalar(name, value, row["step"])
            events = next(Path(scratch).iterdir()).read_bytes()
        storage.write(f"{self._events}/{_EVENTS}{len(metrics):09}", events)
        self._written, self._at = len(metrics), time.monotonic()
