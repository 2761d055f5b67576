"""The function behind `synthesize`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import pandas as pd

from sc_ray.collection.lines import COLUMNS, REFERENCES, name_key, read_lines
from sc_ray.collection.splitting import split_lines
from sc_ray.collection.synthesis import Speaker, System, plan_takes, speak_all
from sc_ray.data.pairs import relative_to
from sc_ray.data.tables import encode_table, locator, read_table
from sc_ray.recipe.config import load_config
from sc_ray.runtime import storage
from sc_ray.runtime.cluster import cluster, has_cluster
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.progress import note, progress
from sc_ray.runtime.settings import named
from sc_ray.runtime.storage import Location
from sc_ray.runtime.store import digest

_TAKES, _FAILED = "takes.csv", "failed.csv"
_PATHS = ("audio", "conditioned_on", *REFERENCES)
_WORTH_RAY_TAKES = 200


@dataclass(frozen=True)
class Synthesized:
    takes: pd.DataFrame
    failed: pd.DataFrame
    """Each take that a system could not make, with the `error`."""
    new: int


def synthesize(
    lines: Location,
    systems: Sequence[Speaker] | Mapping[str, Speaker],
    out: Location,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Synthesized:
    """Draw takes of each line from each system into the folder `out`. A rerun makes only what it lacks."""
    settings, folder = load_config(config, overrides), Folder(out, "takes")
    given = systems.items() if isinstance(systems, Mapping) else map(_named, systems)
    speakers = [System.of(name, source) for name, source in given]
    if not 0 < len(speakers) == len({system.name for system in speakers}):
        raise UserError("Give one or more systems with different names, as in --system new=module:function.")
    table = read_lines(lines)
    if len(silent := table[table.target_text == ""]):
        raise UserError(f"{lines}: line {silent.line_id.iloc[0]!r} has no text. Put it in the column 'text'.")
    table["split"], notes = split_lines(table, settings.pairs)
    for message in notes:
        note(message)
    takes = plan_takes(table[table.split != ""], speakers, settings.synthesize)
    takes = takes.assign(audio=folder / "audio/" + takes.key + ".flac", error="")
    folder.reopen([_TAKES, _FAILED])
    done = set(storage.files_in(folder / "audio"))
    wanted = takes[~(takes.key + ".flac").isin(done)]
    on_ray = len(wanted) >= (1 if has_cluster() else _WORTH_RAY_TAKES)
    errors = {}
    with cluster() if on_ray else nullcontext(), progress("Synthesizing", len(wanted)) as advance:
        for system in speakers:
            if (own := wanted[wanted.system == system.name]).empty:
                continue
            for place, result in speak_all(system, list(own.arguments), on_ray, settings.synthesize.use_gpus):
                if isinstance(result, bytes):
                    storage.write(own.audio.iloc[place], result)
                else:
                    errors[own.index[place]] = result
                advance(1)
    about = ["line_id", "system", "conditioning", "take"]
    failed = takes.loc[sorted(errors), about].assign(error=pd.Series(errors, dtype=str))
    made = takes.drop(index=list(errors))[[*about, "audio", "conditioned_on", *COLUMNS]]
    made["sha256"] = [digest(storage.read(path)) for path in made.audio]
    tables = {_TAKES: relative_to(made, folder.path, _PATHS), _FAILED: failed}
    folder.update({name: encode_table(each, ".csv") for name, each in tables.items()})
    return Synthesized(made, failed, len(wanted) - len(errors))


def _named(system: Speaker) -> tuple[str, Speaker]:
    return named([system])[0] if isinstance(system, str) else ("", system)


def read_takes(path: Location) -> pd.DataFrame:
    """For `make_pairs`. A take that was removed, or that repeats another of its system, is left out."""
    folder = Folder(path, "takes")
    if not ((manifest := folder.manifest()) and manifest.complete):
        raise UserError(f"{path} was not finished. Run `sc-ray synthesize` again.")
    table = read_table(folder / _TAKES, keys=["line_id"]).drop_duplicates(["line_id", "system", "sha256"])
    table = table[table.audio.isin(set(storage.files_in(folder.path)))]
    paths = {name: table[name].map(locator(folder / _TAKES)) for name in _PATHS}
    return table.assign(line=table.line_id.map(name_key), name=table.audio, **paths)
