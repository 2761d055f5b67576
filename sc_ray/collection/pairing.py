"""Pairing the takes of each line, in balance across systems, positions and target dimensions."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement, islice, product
from typing import NamedTuple

import pandas as pd

from sc_ray.collection.settings import PairsSettings
from sc_ray.runtime.store import fingerprint

OWN, OTHER_SPEAKER, TARGET_LANGUAGE = "own", "other_speaker", "target_language"
"""The reference that a take was conditioned on. A take from a plain folder has none."""
NATURAL, CONTROL = "natural", "control"
_CONTRASTS = {"speaker": OTHER_SPEAKER, "pronunciation": TARGET_LANGUAGE}
_SAMPLED = ("emotion", "timing", "artifacts")
"""No conditioning aims at these. They vary from one take to the next, so their pairs are drawn alike."""
_MOST_MATCHUPS = 200
_RATED = ("dev", "test")
_SIDES = ("candidate", "system", "conditioning")


class _Pool(NamedTuple):
    system: str
    conditioning: str


class _Take(NamedTuple):
    name: str
    audio: str


Matchup = tuple[_Pool, _Pool]
Pools = dict[_Pool, list[_Take]]


def pair_id(line: str, a: str, b: str) -> str:
    """It changes with the candidates and their order, so that no vote is ever read against another pair."""
    return f"{line}-{fingerprint(a, b)[:8]}"


def make_pairs(takes: pd.DataFrame, lines: pd.DataFrame, settings: PairsSettings) -> pd.DataFrame:
    """`takes` has `line`, a key of `lines`, and `system`, `conditioning`, `name` and `audio`."""
    pools: dict[str, Pools] = defaultdict(lambda: defaultdict(list))
    for line, system, conditioning, *take in takes[["line", *_Pool._fields, *_Take._fields]].to_numpy():
        pools[line][_Pool(system, conditioning)].append(_Take(*take))
    pairer, splits = _Pairer(settings.seed), lines.split.to_dict()
    order = sorted(pools.keys() & splits.keys(), key=lambda line: fingerprint(line, settings.seed))
    for line in order:
        pairer.pair(line, splits[line], pools[line], _targets(pools[line]), settings.per_line)
    for split in _RATED:
        controls = ((line, _controls(pools[line])) for line in order if splits[line] == split)
        wanted = round(settings.control_share * settings.to_rate / 2)
        for line, matchups in islice(filter(lambda each: each[1], controls), wanted):
            pairer.pair(line, split, pools[line], {CONTROL: matchups}, 1)
    columns = ["line", "target_dimension", "pair_id", *(f"{name}_{side}" for side in "ab" for name in _SIDES)]
    pairs = pd.DataFrame(pairer.rows, columns=columns, dtype=str).join(lines, on="line")
    pairs = pairs.assign(to_rate=_sample(pairs, settings.to_rate))
    return pairs.sort_values("line", kind="stable").drop(columns="line").reset_index(drop=True)


def _targets(pools: Pools) -> dict[str, list[Matchup]]:
    """By target dimension, the pools that may meet."""

    def having(conditioning: str) -> list[_Pool]:
        return sorted(pool for pool in pools if pool.conditioning == conditioning)

    plain = [*having(""), *having(OWN)]
    if not having(OWN):
        return {"": list(combinations(plain, 2))}
    alike = [(a, b) for a, b in combinations_with_replacement(plain, 2) if a != b or len(pools[a]) > 1]
    contrasts = {name: list(product(having(OWN), having(other))) for name, other in _CONTRASTS.items()}
    return contrasts | dict.fromkeys(_SAMPLED, alike)


def _controls(pools: Pools) -> list[Matchup]:
    natural = _Pool(NATURAL, NATURAL)
    return [(natural, pool) for pool in sorted(pools) if natural in pools and pool.conditioning in ("", OWN)]


class _Pairer:
    """It always takes what its split has had least of."""

    def __init__(self, seed: int) -> None:
        self._random, self._used = random.Random(seed), Counter[tuple]()
        self.rows: list[tuple[str, ...]] = []

    def pair(self, line: str, split: str, pools: Pools, targets: dict[str, list[Matchup]], most: int) -> None:
        draw, used, paired = self._random, self._used, set[frozenset[_Take]]()
        left = {
            name: draw.sample(each, min(len(each), _MOST_MATCHUPS)) for name, each in targets.items() if each
        }
        while left and len(paired) < most:
            target = min(left, key=lambda name: used[split, name])
            matchup = min(left[target], key=lambda each: used[split, target, each])
            new = [
                each
                for each in map(frozenset, product(*map(pools.__getitem__, matchup)))
                if each not in paired
            ]
            if new := [each for each in dict.fromkeys(new) if len(each) == 2]:
                paired.add(takes := draw.choice(new))
                self._add(
                    line, split, target, matchup, sorted(sorted(takes), key=lambda t: t in pools[matchup[1]])
                )
            if len(new) <= 1:
                left[target].remove(matchup)
                left = {name: each for name, each in left.items() if each}

    def _add(self, line: str, split: str, target: str, matchup: Matchup, takes: Sequence[_Take]) -> None:
        sides, used = list(zip(matchup, takes, strict=True)), self._used
        lead = used[split, "first", matchup] - used[split, "first", matchup[::-1]]
        if lead > 0 or (lead == 0 and self._random.random() < 0.5):
            sides.reverse()
        (pool_a, a), (pool_b, b) = sides
        used.update([(split, target), (split, target, matchup), (split, "first", (pool_a, pool_b))])
        self.rows.append((line, target, pair_id(line, a.name, b.name), a.audio, *pool_a, b.audio, *pool_b))


def _sample(pairs: pd.DataFrame, size: int) -> pd.Series:
    """The controls, then each target dimension in turn, and in it each ordered pair of systems in turn."""
    rated = pairs[pairs.split.isin(_RATED)]
    rated = rated.assign(draw=rated.pair_id.map(fingerprint)).sort_values("draw")
    turns = rated.groupby(["split", "target_dimension", "system_a", "system_b"]).cumcount()
    rated = rated.loc[turns.sort_values(kind="stable").index]
    turns = (
        rated.groupby(["split", "target_dimension"]).cumcount().mask(rated.target_dimension == CONTROL, -1)
    )
    chosen = rated.loc[turns.sort_values(kind="stable").index].groupby("split").head(size // 2)
    return pd.Series(pairs.index.isin(chosen.index), pairs.index)
