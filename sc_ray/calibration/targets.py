"""What a mapping is fitted to: the dev pairs that have votes on one dimension."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sc_ray.data.splits import folds_of
from sc_ray.evaluation import tallies

NO_MAJORITY = -1


@dataclass(frozen=True)
class Targets:
    pair_ids: np.ndarray
    names: list[str]
    values: np.ndarray
    """By pair, measure and side (A, B). NaN where a measure is absent."""
    counts: np.ndarray
    """The votes for A, Tie and B."""
    groups: np.ndarray
    may_tie: bool

    @classmethod
    def of(
        cls,
        measured: pd.DataFrame,
        names: Sequence[str],
        counts: pd.DataFrame,
        groups: pd.Series,
        may_tie: bool,
    ) -> "Targets":
        """All three tables are indexed by pair_id, and `counts` says which pairs."""
        columns = [f"{name}_{side}" for name in names for side in "ab"]
        values = measured.loc[counts.index, columns].to_numpy(float).reshape(len(counts), len(names), 2)
        units = pd.factorize(groups[counts.index], sort=True)[0]
        return cls(counts.index.to_numpy(), list(names), values, counts.to_numpy(float), units, may_tie)

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: np.ndarray) -> "Targets":
        ids, values, counts, groups = (
            item[rows] for item in (self.pair_ids, self.values, self.counts, self.groups)
        )
        return Targets(ids, self.names, values, counts, groups, self.may_tie)

    @property
    def gold(self) -> np.ndarray:
        """The strict majority's verdict, or `NO_MAJORITY`."""
        return np.where(
            2 * self.counts.max(axis=1) > self.counts.sum(axis=1), self.counts.argmax(axis=1), NO_MAJORITY
        )

    @property
    def commonest(self) -> int:
        return int(np.bincount(self.gold[self.gold != NO_MAJORITY]).argmax())

    def gaps(self, names: Sequence[str]) -> np.ndarray:
        values = self.sides(names)
        return values[..., 0] - values[..., 1]

    def sides(self, names: Sequence[str]) -> np.ndarray:
        return self.values[:, [self.names.index(name) for name in names]]

    def having(self, names: Sequence[str]) -> np.ndarray:
        return ~np.isnan(self.gaps(names)).any(axis=1)

    def folds(self, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return folds_of(self.groups, count, seed)

    def score(self, answers: np.ndarray) -> float:
        """Macro-F1 for a dimension and accuracy for Overall, on the pairs with a majority."""
        scored = self.gold != NO_MAJORITY
        matrix = tallies.confusion(self.gold[scored], answers[scored])
        return float(tallies.macro_f1(matrix) if self.may_tie else tallies.accuracy(matrix))

    def log_loss(self, probabilities: np.ndarray) -> float:
        scored = np.flatnonzero(self.gold != NO_MAJORITY)
        return float(-np.log(probabilities[scored, self.gold[scored]].clip(1e-3)).mean())
