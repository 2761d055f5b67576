"""The function behind `pairs`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from sc_ray.collection.lines import COLUMNS, audio_in, described, read_lines, system_names, text_in
from sc_ray.collection.pairing import NATURAL, make_pairs
from sc_ray.collection.settings import PairsSettings
from sc_ray.collection.splitting import split_lines
from sc_ray.data.pairs import parse_split, relative_to
from sc_ray.data.tables import has_pair_in, read_table, write_table
from sc_ray.recipe.config import load_config
from sc_ray.recipe.outputs import check_out
from sc_ray.recipe.synthesize import read_takes
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.settings import named
from sc_ray.runtime.storage import Location

_FIRST = ["pair_id", "split", "to_rate", "candidate_a", "candidate_b", "system_a", "system_b"]


@dataclass(frozen=True)
class Paired:
    pairs: pd.DataFrame
    unmatched: pd.DataFrame
    """Each `audio` that is in no pair for lack of a partner, with the `reason`."""
    notes: list[str]


def pairs(
    folders: Sequence[Location] | Mapping[str, Location],
    out: Location | None = None,
    *,
    reference: Location | None = None,
    lines: Location | None = None,
    natural: Location | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Paired:
    """Pair the files that have one name in several systems' folders, or the takes that `synthesize` made.

    `lines` is a table of transcripts and speakers. `natural` holds people's recordings, for controls.
    """
    settings = load_config(config, overrides).pairs
    check_out(out, "", own_columns=["to_rate"], foreign_columns=["error"])
    given = folders.items() if isinstance(folders, Mapping) else named(list(map(str, folders)))
    takes = _takes([(name, str(folder)) for name, folder in given])
    table, unmatched = _lines(takes, reference, lines)
    table, notes = _with_speakers(table, settings)
    table["split"], more = split_lines(table, settings)
    notes += more
    if natural:
        people = _plain(NATURAL, natural).assign(conditioning=NATURAL)
        unmatched.append(
            people[~people.line.isin(set(table.index))].assign(reason="No system has this line.")
        )
        takes = pd.concat([takes, people])
    if lines and (undescribed := (table.target_text + table.source_text == "").sum()):
        notes.append(f"{undescribed} of {len(table)} lines have no text in {lines}.")
    table = table.assign(group_id=table.group_id.mask(table.group_id == "", table.line_id))
    made = make_pairs(takes, table[table.split != ""], settings)
    if made.empty:
        raise UserError(
            "No line has two recordings. Give one folder for each system, with the same file names in each."
        )
    made = made[[*_FIRST, *(name for name in made if name not in _FIRST and (made[name] != "").any())]]
    if out:
        notes += _replaced(out, made)
        write_table(relative_to(made, storage.parent(out)), out)
    return Paired(made, pd.concat(unmatched)[["audio", "reason"]].reset_index(drop=True), notes)


def _takes(folders: Sequence[tuple[str, str]]) -> pd.DataFrame:
    if not folders:
        raise UserError("Give one folder for each system.")
    tables = []
    for name, (_, folder) in zip(system_names(folders), folders, strict=True):
        manifest = Folder(folder, "takes").manifest()
        tables.append(read_takes(folder) if manifest and manifest.kind == "takes" else _plain(name, folder))
    takes = pd.concat(tables, ignore_index=True).fillna("")
    if len(twice := takes[takes.duplicated(["line", "name"])]):
        raise UserError(f"Two folders hold the system {twice.system.iloc[0]!r}. Give it once.")
    return takes


def _plain(system: str, folder: Location) -> pd.DataFrame:
    return audio_in(folder).assign(system=system, conditioning="", name=system).reset_index(names="line")


def _lines(
    takes: pd.DataFrame, reference: Location | None, lines: Location | None
) -> tuple[pd.DataFrame, list[pd.DataFrame]]:
    """The lines that can be paired, and tables of the files that are left over."""
    is_alone = ~takes.line.duplicated(keep=False)
    unmatched = [takes[is_alone].assign(reason="No other folder has a file of this name.")]
    known = takes[~is_alone].reindex(columns=["line", "line_id", "text_file", *COLUMNS], fill_value="")
    table = known.mask(known == "").groupby("line").first().fillna("").astype(str)
    table["target_text"] = table.target_text.mask(table.target_text == "", table.text_file.map(text_in))
    if reference:
        files = audio_in(reference)
        found = described(table.index, files)
        table = table.assign(reference=found.audio, source_text=found.text_file.map(text_in))
        lacking = set(table.index[found.audio == ""])
        if len(table) and len(lacking) == len(table):
            raise UserError(f"No file in {reference} is named as a line, such as {table.line_id.iloc[0]}.")
        unmatched.append(
            files[~files.audio.isin(set(found.audio))].assign(reason="No two systems have this line.")
        )
        unmatched.append(takes[takes.line.isin(lacking)].assign(reason="It has no reference."))
        table = table[found.audio != ""]
    if lines:
        told = described(table.index, read_lines(lines))[list(COLUMNS)]
        table = table.assign(**told.mask(told == "", table[list(COLUMNS)]))
    return table.drop(columns="text_file"), unmatched


def _with_speakers(lines: pd.DataFrame, settings: PairsSettings) -> tuple[pd.DataFrame, list[str]]:
    """Where no table says otherwise, a first subfolder named as a split is one, and the next is a speaker."""
    folders = lines.line_id.str.extract(
        r"^(?:(?P<split>(?i:train|dev|val|valid|test))/)?(?:(?P<speaker>[^/]+)/)?"
    ).fillna("")
    folders["split"] = parse_split(folders, "")[0]
    if pattern := settings.speaker_pattern:
        folders["speaker"] = lines.line_id.map(
            lambda name: match["speaker"] if (match := pattern.search(name)) else ""
        )
    guessed = folders.speaker[(lines.speaker == "") & (folders.speaker != "")]
    notes = [f"Speakers were taken from the files' paths, such as {name}." for name in guessed[:1]]
    return lines.assign(**lines[list(folders)].mask(lines[list(folders)] == "", folders)), notes


def _replaced(out: Location, made: pd.DataFrame) -> list[str]:
    if not (storage.exists(out) and storage.read(out)):
        return []
    earlier = read_table(out)
    if not (gone := (~has_pair_in(earlier[earlier.to_rate.str.lower() == "true"], made)).sum()):
        return []
    return [
        f"{gone} of the earlier table's pairs to rate are not in this one. A test keeps its own pairs.csv."
    ]
