"""A listening test: pairs, each in a split, and the votes on them."""

from dataclasses import dataclass, field

import pandas as pd

from sc_ray.data.layout import OUR_TABLES, Tables
from sc_ray.data.pairs import read_pairs, with_copies_merged
from sc_ray.data.splits import assign_splits, leaks
from sc_ray.data.tables import has_pair_in
from sc_ray.data.votes import COLUMNS, read_votes
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.progress import note


@dataclass(frozen=True)
class Study:
    pairs: pd.DataFrame
    votes: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    """What the user was told about the split and the votes."""

    def only(self, *splits: str) -> "Study":
        """The way to hand a stage its votes: what it is not given, it cannot leak."""
        pairs = self.pairs[self.pairs.split.isin(splits)]
        return Study(pairs, self.votes[has_pair_in(self.votes, pairs)])

    def voted(self) -> "Study":
        return Study(self.pairs[has_pair_in(self.pairs, self.votes)], self.votes)

    def on(self, dimensions: list[str]) -> "Study":
        """The votes on these dimensions alone. The user is told of the others."""
        wanted, notes = self.votes.dimension.isin(dimensions), list(self.notes)
        if others := ", ".join(sorted(self.votes.dimension[~wanted].unique())):
            notes.append(
                f"Votes on {others} are left out: the judge's dimensions are {', '.join(dimensions)}."
            )
            note(notes[-1])
        return Study(self.pairs, self.votes[wanted], notes)

    def dev(self) -> "Study":
        """The voted dev pairs, from which judges are fitted and chosen."""
        dev = self.only("dev").voted()
        if dev.pairs.empty:
            raise UserError("No dev pair has votes. Set the split of some voted pairs to dev.")
        return dev


def read_study(
    pairs_path: storage.Location,
    votes_path: storage.Location | None,
    tables: Tables = OUR_TABLES,
    needs_audio: bool = True,
) -> Study:
    pairs = read_pairs(pairs_path, tables.pairs, needs_audio)
    votes = pd.DataFrame(columns=list(COLUMNS), dtype=str)
    if votes_path:
        votes = read_votes(votes_path, layout=tables.votes)
    known = has_pair_in(votes, pairs)
    if votes_path and not known.any():
        raise UserError(f"No vote in {votes_path} is on a pair_id of {pairs_path}. Check that they match.")
    is_split = "split" in pairs and (pairs.split != "").all()
    split, notes = (
        (pairs.split, []) if is_split else assign_splits(with_copies_merged(pairs), votes.pair_id.unique())
    )
    if not known.all():
        notes.append(
            f"{(~known).sum()} votes are left out because their pairs, such as "
            f"{votes.pair_id[~known].iloc[0]!r}, are not in {pairs_path}."
        )
    notes = [*leaks(pairs), *notes]
    for message in notes:
        note(message)
    return Study(pairs.assign(split=split), votes[known], notes)
