"""`sc-ray check`: every problem in tables and their audio, at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from sc_ray.data import items, speechcritic
from sc_ray.data.audio import Clip
from sc_ray.data.items import parse_items
from sc_ray.data.layout import OUR_TABLES
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, clip_paths, parse_pairs, with_copies_merged
from sc_ray.data.recording import Recording
from sc_ray.data.scores import IDS, parse_scores
from sc_ray.data.splits import leaks
from sc_ray.data.tables import KEY, columns_of, row_problems
from sc_ray.data.votes import parse_votes
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError, fault_of
from sc_ray.runtime.progress import threaded


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What each table holds, and what is allowed but worth knowing."""


def check(tables: Sequence[storage.Location]) -> Findings:
    """Check tables, told apart by their columns, and open every clip."""
    findings = Findings()
    pair_ids: set[str] = set()
    votes = {}
    for path in tables:
        try:
            is_folder = storage.is_folder(path)
            columns = set(IDS) if is_folder else columns_of(path, speechcritic.pair_rows, (KEY, *IDS))
            if KEY not in columns and columns & set(IDS):
                _check_scored(str(path), "dimension" in columns, findings)
            elif columns & {"rater", "verdict", "dimension"} and not columns & set(CANDIDATES):
                votes[path] = _check_votes(path, "error" in columns, findings)
            else:
                pair_ids.update(_check_pairs(path, findings).pair_id)
                if speechcritic.has_votes(path):
                    _check_votes(path, False, findings)
        except UserError as error:
            findings.problems.append(str(error))
    for path, table in votes.items() if pair_ids else ():
        orphans = table[~table.pair_id.isin(pair_ids) & (table.pair_id != "")].drop_duplicates("pair_id")
        findings.problems += row_problems(path, orphans, "pair {pair_id!r} is not in the pairs table.")
    return findings


def _check_scored(path: str, has_scores: bool, findings: Findings) -> None:
    table, problems = (parse_scores if has_scores else parse_items)(path)
    findings.problems += problems
    if not has_scores:
        problems = _clip_problems(path, table, items.AUDIO_COLUMNS, ["audio"], "item {item_id!r}", Recording)
        findings.problems += problems
    scores = f", {table.score.count()} scores by {table.rater.nunique()} raters" if has_scores else ""
    findings.notes.append(f"{path}: {table.item_id.nunique()} items{scores}.")


def _check_votes(path: storage.Location, by_judge: bool, findings: Findings) -> pd.DataFrame:
    table, problems = parse_votes(path, by_judge, OUR_TABLES.votes)
    findings.problems += problems
    findings.notes.append(
        f"{path}: {(table.verdict != '').sum()} votes by {table.rater.nunique()} raters on "
        f"{table.pair_id.nunique()} pairs; dimensions: {', '.join(sorted(table.dimension.unique()))}."
    )
    return table


def _check_pairs(path: storage.Location, findings: Findings) -> pd.DataFrame:
    table, problems = parse_pairs(path)
    findings.problems += problems
    findings.problems += _clip_problems(
        path, table, AUDIO_COLUMNS, CANDIDATES, "pair {pair_id!r}", Clip.samples
    )
    findings.notes += [
        f"{path}: {len(table)} pairs, {len(clip_paths(table))} clips.",
        *leaks(with_copies_merged(table)),
    ]
    return table


def _clip_problems(
    path: storage.Location,
    table: pd.DataFrame,
    columns: Sequence[str],
    required: Sequence[str],
    subject: str,
    read: Callable[[Clip], object],
) -> list[str]:
    paths, problems = clip_paths(table, columns), []
    found = threaded("Opening clips", lambda each: fault_of(read, Clip(each, each)), paths)
    faults = dict(zip(paths, found, strict=True))
    for column in table.filter(columns):
        blank = {"": "it is blank. Give the path of a clip." if column in required else ""}
        rows = table.assign(fault=table[column].map(faults | blank))
        problems += row_problems(path, rows[rows.fault != ""], f"{subject}, {column}: {{fault}}")
    return problems
