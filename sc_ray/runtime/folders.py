"""Folders that sc-ray makes: runs, stages, judges, checkpoints, copies, takes, listening tests and reports.

Each holds a manifest, `sc-ray.json`. It is written first to claim the folder, and again last, with the
list of files, to mark it complete. Only listed files are ever removed.
"""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import digest

FORMAT = 2
MANIFEST = "sc-ray.json"
Kind = Literal["run", "stage", "judge", "checkpoint", "degraded", "monitor", "takes", "imported", "test"]


class Manifest(BaseModel):
    format: int = FORMAT
    kind: str
    complete: bool = False
    details: dict[str, Any] = {}
    files: dict[str, str] = {}
    """Each file's SHA-256, by its path inside the folder."""


class Folder:
    def __init__(self, path: storage.Location, kind: Kind) -> None:
        self.path = storage.absolute(path)
        self.kind = kind

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def manifest(self) -> Manifest | None:
        if not storage.exists(self / MANIFEST):
            return None
        try:
            manifest = Manifest.model_validate_json(storage.read(self / MANIFEST))
        except ValidationError as error:
            raise UserError(f"{self / MANIFEST} is damaged. Restore it, or use another folder.") from error
        if manifest.format > FORMAT:
            raise UserError(
                f"{self.path} has format {manifest.format}, and this sc-ray reads up to {FORMAT}. "
                "Upgrade sc-ray."
            )
        return manifest

    def check_ours(self) -> Manifest | None:
        """Refuse a folder that holds anything but an earlier result of the same kind, unedited."""
        manifest = self.manifest()
        if not ((manifest and manifest.kind == self.kind) or storage.is_vacant(self.path)):
            raise UserError(
                f"{self.path} exists and is not a {self.kind} folder made by sc-ray, so it is left as it is. "
                "Choose a new or empty folder."
            )
        for name, saved in manifest.files.items() if manifest and manifest.complete else ():
            if storage.exists(self / name) and digest(storage.read(self / name)) != saved:
                raise UserError(
                    f"{self / name} has changed since it was made. Move it away to have it made again."
                )
        return manifest

    def claim(self, names: Collection[str] = ()) -> None:
        """Take the folder and these names in it, and remove the earlier result."""
        for name in self.reopen(names):
            if storage.join(self.path, name).startswith(f"{self.path}/"):
                storage.remove(self / name)

    def reopen(self, names: Collection[str]) -> list[str]:
        """Take the folder and these names in it. Returns the earlier result's files, which stay."""
        earlier = self.check_ours()
        files = earlier.files if earlier else {}
        if taken := [name for name in names if name not in files and storage.exists(self / name)]:
            raise UserError(f"{self / taken[0]} was not made by sc-ray. Move it away, and run this again.")
        self._record(Manifest(kind=self.kind, files=files | dict.fromkeys(names, "")))
        return list(files)

    def save(self, files: Mapping[str, bytes], details: Mapping[str, Any]) -> None:
        self.claim(files)
        self.update(files, details)

    def update(self, files: Mapping[str, bytes], details: Mapping[str, Any] = {}) -> None:
        """Write files whose names it has taken, and mark it complete."""
        for name, data in files.items():
            storage.write(self / name, data)
        self.finish({name: digest(data) for name, data in files.items()}, details)

    def finish(self, digests: dict[str, str], details: Mapping[str, Any]) -> None:
        """Mark it complete, once the claimed files are written."""
        self._record(Manifest(kind=self.kind, complete=True, details=dict(details), files=digests))

    def discard(self) -> None:
        """Remove what sc-ray put here, and the folder if that was all."""
        storage.remove_starting(self.path, storage.DRAFT)
        if self.manifest():
            self.claim()
        if storage.is_vacant(self.path, but_for=MANIFEST):
            storage.remove(self.path)

    def load(self) -> tuple[dict[str, bytes], dict[str, Any]]:
        """The files and details that were saved, checked against the manifest."""
        manifest = self.manifest()
        if manifest is None or manifest.kind != self.kind:
            raise UserError(f"{self.path} is not a {self.kind} folder made by sc-ray.")
        if not manifest.complete:
            raise UserError(f"{self.path} was not finished. Run the command that made it again.")
        files = {name: storage.read(self / name) for name in manifest.files}
        for name, data in files.items():
            if digest(data) != manifest.files[name]:
                raise UserError(f"{self / name} has changed since it was saved. Restore it or make it again.")
        return files, manifest.details

    def _record(self, manifest: Manifest) -> None:
        storage.write(self / MANIFEST, manifest.model_dump_json(indent=2).encode())
