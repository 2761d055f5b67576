"""Checkpoints of a training. Two folders take turns, so a kill in mid-write leaves the other one whole."""

from dataclasses import dataclass, field

from sc_ray.data.tables import Record
from sc_ray.judges.trained import TrainedCard
from sc_ray.runtime.folders import Folder

_STATE, _BEST = "state.safetensors", "best-"


@dataclass
class Checkpoint:
    metrics: list[Record] = field(default_factory=list)
    """One for each step so far."""
    state: bytes = b""
    """The trainable weights and the optimizer's moments."""
    best: TrainedCard | None = None
    best_adapter: dict[str, bytes] = field(default_factory=dict)


class Checkpoints:
    def __init__(self, folder: str, identity: str) -> None:
        self._slots = [Folder(f"{folder}/checkpoint-{name}", "checkpoint") for name in "ab"]
        self._identity = identity

    def latest(self) -> Checkpoint:
        """An empty one if there is none of this training."""
        if not self._steps(slot := max(self._slots, key=self._steps)):
            return Checkpoint()
        files, details = slot.load()
        return Checkpoint(
            details["metrics"],
            files.pop(_STATE),
            details["best"] and TrainedCard.model_validate(details["best"]),
            {name.removeprefix(_BEST): data for name, data in files.items()},
        )

    def save(self, checkpoint: Checkpoint) -> None:
        older, newer = sorted(self._slots, key=self._steps)
        files = {_BEST + name: data for name, data in checkpoint.best_adapter.items()}
        best = checkpoint.best and checkpoint.best.model_dump(mode="json")
        details = {"identity": self._identity, "metrics": checkpoint.metrics, "best": best}
        older.discard()
        older.save(files | {_STATE: checkpoint.state}, details)
        newer.discard()

    def discard(self) -> None:
        for slot in self._slots:
            slot.discard()

    def _steps(self, slot: Folder) -> int:
        manifest = slot.manifest()
        if manifest and manifest.complete and manifest.details.get("identity") == self._identity:
            return len(manifest.details["metrics"])
        return 0
