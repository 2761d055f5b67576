"""The function behind `degrade`."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sc_ray.data.audio import Clip
from sc_ray.data.decoding import encode
from sc_ray.data.defects import Damager, DegradeSettings, damaged_blocks
from sc_ray.data.items import AUDIO_COLUMNS, CHANNELS, read_recordings
from sc_ray.data.pairs import relative_to
from sc_ray.data.recording import Recording, Voice
from sc_ray.data.tables import Record, encode_table
from sc_ray.recipe.config import load_config
from sc_ray.runtime import storage
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.progress import progress
from sc_ray.runtime.storage import Location
from sc_ray.runtime.store import digest, fingerprint

_TABLE, _SKIPPED = "items.csv", "skipped.csv"


@dataclass(frozen=True)
class Degraded:
    copies: pd.DataFrame
    skipped: pd.DataFrame
    """Each `item_id` and `defect` that has no copy, with the `error`."""


def degrade(
    items: Location,
    out: Location,
    agent_channel: str | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Degraded:
    """Copy each natural recording with each defect into the folder `out`, and list them all in its items.csv.

    Only the agent's channel is damaged, where a row or `agent_channel` says which that is.
    """
    settings, folder = load_config(config, overrides).degrade, Folder(out, "degraded")
    table = read_recordings(items, agent_channel)
    columns = [name for name in AUDIO_COLUMNS if name in table]
    inputs = [storage.absolute(path) for path in (items, *table[columns].to_numpy().ravel()) if path]
    if any(path.startswith(folder / "") for path in inputs):
        raise UserError(f"{out} holds {items} or its audio. Choose another --out.")
    sources = table[table.defect == ""].to_dict("records")
    if not sources:
        raise UserError(f"Every item in {items} has a defect already. Give the clean recordings.")
    writer = _Writer(folder, settings)
    folder.claim(
        [_TABLE, _SKIPPED, *(writer.name(row, defect) for row in sources for defect in writer.defects)]
    )
    with progress("Degrading", len(sources)) as advance:
        for row in sources:
            writer.add(row)
            advance(1)
    result = Degraded(
        pd.DataFrame(writer.copies), pd.DataFrame(writer.skipped, columns=["item_id", "defect", "error"])
    )
    everything = relative_to(pd.concat([table, result.copies]), folder.path, columns)
    writer.write(_TABLE, encode_table(everything, ".csv"))
    writer.write(_SKIPPED, encode_table(result.skipped, ".csv"))
    folder.finish(writer.digests, settings.model_dump(mode="json"))
    return result


class _Writer:
    def __init__(self, folder: Folder, settings: DegradeSettings) -> None:
        self._folder, self._settings, self.defects = folder, settings, list(dict.fromkeys(settings.defects))
        self.copies: list[Record] = []
        self.skipped: list[tuple[str, str, str]] = []
        self.digests: dict[str, str] = {}

    def name(self, row: Record, defect: str) -> str:
        return f"audio/{self._key(row, defect)}.flac"

    def write(self, name: str, data: bytes) -> None:
        storage.write(self._folder / name, data)
        self.digests[name] = digest(data)

    def add(self, row: Record) -> None:
        side, has_caller = CHANNELS.get(row["agent_channel"]), bool(row.get("caller_audio"))
        try:
            recording = Recording(Clip(row["audio"] or "audio", row["audio"]))
            side = side if recording.channels == 2 and not has_caller else None
            (voice := Voice(recording, side or slice(None))).require_sound(recording.name)
        except RowError as error:
            self._skip(row, self.defects, error)
            return
        for defect in self.defects:
            try:
                self._copy(row, defect, voice, bool(side) or has_caller)
            except RowError as error:
                self._skip(row, [defect], error)

    def _skip(self, row: Record, defects: Sequence[str], error: RowError) -> None:
        self.skipped += [(row["item_id"], defect, str(error)) for defect in defects]

    def _key(self, row: Record, defect: str) -> str:
        """It hides the defect from raters, and keeps earlier scores from a copy with other settings."""
        return fingerprint(
            row["item_id"], row["agent_channel"], defect, self._settings.model_dump(exclude={"defects"})
        )[:16]

    def _copy(self, row: Record, defect: str, voice: Voice, is_one_side: bool) -> None:
        key, buffer = self._key(row, defect), io.BytesIO()
        damage = getattr(
            Damager(voice, is_one_side, self._settings, np.random.default_rng(int(key, 16))), defect
        )()
        encode(buffer, damaged_blocks(voice, damage), voice.rate, "flac", "flac")
        self.write(name := self.name(row, defect), buffer.getvalue())
        start, end = (round(frame / voice.rate, 3) for frame in damage.span)
        self.copies.append(
            row
            | {
                "item_id": f"{row['item_id']}-{key}",
                "audio": self._folder / name,
                "source_id": row["item_id"],
            }
            | {"defect": defect, "defect_start": start, "defect_end": end}
            | {
                "defect_settings": json.dumps(
                    {name: float(f"{x:.5g}") for name, x in damage.settings.items()}
                )
            }
        )
