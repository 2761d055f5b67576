"""Dividing pairs into train, dev and test so that nothing heard in one is heard in another."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from sc_ray.data.pairs import AUDIO_COLUMNS, with_copies_merged
from sc_ray.runtime.store import fingerprint

_LINES = ("source_text", "target_text", "text_a", "text_b")
# What is kept together, from the most wanted to the last resort, and what the user is told.
_LEVELS: tuple[tuple[tuple[str, ...], str], ...] = (
    (("speaker", "group_id", *AUDIO_COLUMNS), ""),
    (("group_id", *_LINES, *AUDIO_COLUMNS), "by line, so a speaker may be in more than one split"),
    (("group_id", *_LINES, "candidate_a", "candidate_b"), "by line, so a reference may be in several splits"),
    ((*_LINES, "candidate_a", "candidate_b"), "by line, so a group may be in more than one split"),
    (("group_id",), "by group_id alone, so a clip may be in more than one split"),
    ((), "{0} by {0}, so clips are in more than one split and test figures will be too high"),
)
GROUPINGS = {"speaker": "speaker", "group_id": "group", "reference": "reference", "target_text": "line"}
_DRAWS = 20
_SMALLEST_SHARE = 0.15
_WORTH_TRAINING = 0.25


def assign_splits(
    table: pd.DataFrame, voted_ids: Collection[str], noun: str = "pair"
) -> tuple[pd.Series, list[str]]:
    """Each row's split, and notes for the user. Splits that the table gives are kept."""
    given = table["split"] if "split" in table else pd.Series("", index=table.index)
    voted = table.pair_id.isin(voted_ids)
    levels = [
        (columns, caveat)
        for columns, caveat in _LEVELS
        if not caveat or not columns or any(column in table for column in columns)
    ]
    # For a train split we give up keeping speakers together, but never lines or candidates.
    wants_train = ((given == "") & ~voted).mean() >= _WORTH_TRAINING
    attempts = [(*level, True) for level in levels if wants_train and "candidate_a" in level[0]]
    for columns, caveat, needs_train in [*attempts, *((*level, False) for level in levels)]:
        keys = component_keys(table, columns)
        # Unvoted pairs that share anything with voted ones stay with them, out of training.
        held_out = voted.groupby(keys).transform("any")
        inherited = given.mask(given == "").groupby(keys).transform("first")
        for draw in range(_DRAWS):
            sides = {key: _side(key, draw) for key in keys[held_out].unique()}
            split = given.mask(given == "", inherited).fillna(keys.map(sides)).fillna("train").astype(str)
            balanced = not (voted & (given == "")).any() or _is_balanced(split[voted])
            if balanced and (not needs_train or (split[~voted] == "train").mean() >= _SMALLEST_SHARE):
                return split, _notes(split, caveat.format(noun), draw, noun)
    return split, _notes(split, caveat.format(noun), draw, noun)


def split_items(items: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """The same for items, which are all dev or test unless they say. A copy stays with its source."""
    sources = items.source_id.map(items.audio.set_axis(items.item_id)).fillna("")
    pairs = items.filter(["speaker", "group_id", "split"]).assign(
        pair_id=items.item_id, candidate_a=items.audio, candidate_b=sources, text_a=items.get("text", "")
    )
    if "split" in pairs and (pairs.split != "").all():
        return pairs.split, leaks(pairs)
    split, notes = assign_splits(with_copies_merged(pairs), pairs.pair_id, "item")
    return split, [*leaks(pairs), *notes]


def group_keys(table: pd.DataFrame) -> pd.Series:
    """The units that are resampled, or held out in a fold: speakers where known, else groups or lines.

    The series is named after the first column that it draws on.
    """
    keys = table.pair_id
    for column in reversed(table.filter(list(GROUPINGS)).columns):
        if table[column][table[column] != ""].nunique() > 1:
            keys = table[column].mask(table[column] == "", f"no {column}, " + keys)
    return keys


def folds_of(groups: np.ndarray, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows to fit on and the rows held out, in whole groups. One group is divided row by row."""
    units = np.unique(groups, return_inverse=True)[1]
    units = units if units.any() else np.arange(len(groups))
    fold = np.random.default_rng(seed).permutation(units.max() + 1)[units] % count
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]


def leaks(table: pd.DataFrame) -> list[str]:
    """A note for each kind of thing that the table's own `split` column puts both in test and outside it."""
    if "split" not in table:
        return []
    notes = []
    for kind, columns in (("speakers", ["speaker"]), ("groups", ["group_id"]), ("clips", AUDIO_COLUMNS)):
        cells = table[[column for column in columns if column in table]]
        in_test = set(cells[table.split == "test"].to_numpy().ravel()) - {""}
        if shared := sorted(in_test & set(cells[table.split.isin(["train", "dev"])].to_numpy().ravel())):
            notes.append(
                f"{len(shared)} {kind}, such as {shared[0]}, are both in the test split and outside it, "
                "so test figures may be too high."
            )
    return notes


def component_keys(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Link rows that share a value, and name each linked set after its first row."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    present = [column for column in columns if column in table]
    kinds = {column: "clip" if column in AUDIO_COLUMNS else "line" for column in (*AUDIO_COLUMNS, *_LINES)}
    values = [(kinds.get(name, name) + ":" + table[name]).where(table[name] != "") for name in present]
    nodes, distinct = pd.factorize(pd.concat([*values, "pair:" + table.pair_id], ignore_index=True))
    rows = np.tile(np.arange(len(table)), len(present) + 1)[nodes >= 0]
    size = len(table) + len(distinct)
    links = coo_array((np.ones(len(rows)), (rows, len(table) + nodes[nodes >= 0])), shape=(size, size))
    components = connected_components(links, directed=False)[1][: len(table)]
    # Paths would tie the split to where the data is kept, so they link rows but never name a set.
    names = "pair:" + table.pair_id
    for column, value in reversed(list(zip(present, values, strict=True))):
        names = names if column in AUDIO_COLUMNS else value.fillna(names)
    return names.groupby(components).transform("first")


def _side(key: str, draw: int) -> str:
    """Depends on nothing but the set's own name, which is why adding rows moves no pair."""
    return ("dev", "test")[int(fingerprint(key, draw), 16) % 2]


def _is_balanced(voted_splits: pd.Series) -> bool:
    return _SMALLEST_SHARE <= (voted_splits == "dev").mean() <= 1 - _SMALLEST_SHARE


def _notes(split: pd.Series, caveat: str, draw: int, noun: str) -> list[str]:
    if (split == "train").all():
        return [
            "With no split and no votes, every pair counts as train. Give --votes to hold the voted ones out."
        ]
    counts = ", ".join(f"{(split == name).sum()} {name}" for name in ("train", "dev", "test"))
    notes = [f"{noun.title()}s without a split were divided. There are now {counts}."]
    if caveat:
        notes.append(f"Speakers, groups and clips cannot all stay together here. The split is {caveat}.")
    if caveat or draw:
        notes.append(
            f"With so few independent groups, adding rows may move {noun}s. A split column fixes them."
        )
    return notes
