"""Does the judge favour the first, the louder or the longer clip more than listeners do?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sc_ray.data.audio import Clip
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, clip_paths
from sc_ray.evaluation.agreement import deciding
from sc_ray.evaluation.bootstrap import Clusters
from sc_ray.evaluation.intervals import Difference
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.progress import note, threaded

# Smaller gaps, in decibels and in the logarithm of the length, are too slight to be a shortcut.
_LEAST_GAP = {"louder": 1, "longer": np.log(1.05)}
_FOR_A = np.array([1, 0.5, 0, np.nan])


class Shortcut(Difference):
    """How often the judge and the listeners' majority pick the favoured clip. A Tie counts half."""

    pairs: int
    judge: float
    listeners: float


@dataclass(frozen=True)
class Probe:
    """What opening the clips shows, by pair_id."""

    sides: pd.DataFrame
    """1 where A is the louder or the longer, -1 where B is, NaN if they are close or unread."""
    seconds: pd.DataFrame
    """By audio column."""


def probe_clips(pairs: pd.DataFrame) -> Probe:
    paths = clip_paths(pairs)
    rows = threaded("Opening clips", _level_and_length, paths)
    clips = pd.DataFrame(rows, index=paths, columns=list(_LEAST_GAP), dtype=float)
    if len(unread := clips.index[clips.louder.isna()]):
        note(
            f"{len(unread)} of {len(paths)} clips cannot be opened, such as {unread[0]}. They are not probed."
        )
    opened = {
        column: clips.reindex(cells).set_axis(pairs.pair_id)
        for column, cells in pairs.filter(AUDIO_COLUMNS).items()
    }
    a, b = (opened[column] for column in CANDIDATES)
    seconds = pd.DataFrame({column: np.exp(table.longer) for column, table in opened.items()})
    return Probe(np.sign(a - b).where((a - b).abs() >= pd.Series(_LEAST_GAP)), seconds)


def _level_and_length(path: str) -> tuple[float, float]:
    try:
        samples, rate = Clip(path, path).mono()
    except RowError:
        return np.nan, np.nan
    return 10 * np.log10(np.mean(np.square(samples))), np.log(len(samples) / rate)


def shortcuts(table: pd.DataFrame, clusters: Clusters, sides: pd.DataFrame | None) -> dict[str, Shortcut]:
    """On the answered Overall verdicts. `sides` is a `Probe`'s; position needs no audio."""
    rows = deciding(table).reset_index(drop=True)
    signs = pd.DataFrame({"first": np.where(rows.swapped, -1.0, 1.0)})
    if sides is not None:
        signs = signs.join(sides.reindex(rows.pair_id).reset_index(drop=True))
    ours = signs.mul(_FOR_A[rows.answer] - 0.5, axis="index") + 0.5
    theirs = (signs.mul(_FOR_A[rows.gold] - 0.5, axis="index") + 0.5).where(ours.notna())
    pairs = {name: rows.pair_id[column.notna()].nunique() for name, column in ours.items()}
    return {
        name: Shortcut(
            difference=values[0],
            interval=clusters.interval(values, -1, pairs[name]),
            pairs=pairs[name],
            judge=ours[name].mean(),
            listeners=theirs[name].mean(),
        )
        for name, values in clusters.means(rows, ours - theirs).items()
        if pairs[name]
    }
