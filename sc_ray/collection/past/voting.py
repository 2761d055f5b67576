"""From scores and comparisons of found clips to pairs and votes."""

from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from sc_ray.collection.pairing import pair_id
from sc_ray.collection.past.results import HIDDEN_REFERENCE
from sc_ray.collection.settings import ImportSettings
from sc_ray.rubric.rubric import OVERALL, dimension_name
from sc_ray.rubric.scales import USUAL_SCALES
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import fingerprint

MEAN = "mean"
_CLIPS = ["audio_a", "audio_b"]
_MIXED_GROUP = 4
_MARGIN_SHARE = 0.05


def is_mushra(ratings: pd.DataFrame) -> bool:
    return bool(ratings.score.max() > 10 and ratings.system.str.fullmatch(HIDDEN_REFERENCE).any())


def screened_raters(ratings: pd.DataFrame, settings: ImportSettings) -> pd.DataFrame:
    """Those who fail ITU-R BS.1534's test of the hidden reference, with their `misses` and `trials`."""
    hidden = ratings[ratings.system.str.fullmatch(HIDDEN_REFERENCE) & (ratings.rater != "")]
    counts = (hidden.score < settings.reference_floor).groupby(hidden.rater).agg(misses="sum", trials="size")
    return counts[counts.misses / counts.trials > settings.reference_misses].reset_index()


def tie_margins(rows: pd.DataFrame, settings: ImportSettings) -> dict[str, float]:
    """By dimension: a twentieth of the narrowest usual scale that holds its values, unless one is set."""

    def margin(name: str, part: pd.DataFrame) -> float:
        if settings.tie_margin is not None:
            return settings.tie_margin
        if "lead" in part:
            return _MARGIN_SHARE * 2 * max(3, part.lead.abs().max())
        for low, high in USUAL_SCALES:
            if part.score.between(low, high).all():
                return _MARGIN_SHARE * (high - low)
        raise UserError(
            f"The scores of {name} run from {part.score.min():g} to {part.score.max():g}, which is no usual "
            "scale. Blank any code for a missing score, or set imports.tie_margin."
        )

    return {str(name): margin(str(name), part) for name, part in rows.groupby("dimension")}


def in_lines(ratings: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Clips are compared within a line, or else within a reference, or else in small drawn groups."""
    clips = ratings.drop_duplicates("audio")
    if ratings.groupby("line").audio.nunique().max() > 1:
        return ratings, []
    if clips.reference[clips.reference != ""].duplicated().any():
        lines = ratings.reference.map(lambda path: PurePosixPath(path).stem)
        return ratings.assign(line=lines.mask(lines == "", ratings.line)), []
    order = clips.set_index("audio").name.map(fingerprint).rank(method="first").astype(int) - 1
    lines = "mixed-" + ratings.audio.map(order // _MIXED_GROUP + 1).astype(str)
    note = "No clips share a line, so different lines are paired. If names tell it, set imports.pattern."
    return ratings.assign(line=lines, reference=""), [note]


def compared(ratings: pd.DataFrame, per_line: int) -> pd.DataFrame:
    """Each rater's lead for pairs of one line's clips. Where few scored both, the lead of the means."""
    clips = ratings.drop_duplicates(["line", "audio"])[["line", "audio", "system", "name", "reference"]]
    clips = clips.assign(draw=clips.name.map(fingerprint)).sort_values("draw").reset_index(drop=True)
    places = [
        pair for rows in clips.groupby("line").indices.values() for pair in islice(_ring(rows), per_line)
    ]
    first, second = (clips.iloc[side].reset_index(drop=True) for side in np.reshape(places, (-1, 2)).T)
    sides = ["audio", "system", "name"]
    pairs = first[["line", "reference"]].join([first[sides].add_suffix("_a"), second[sides].add_suffix("_b")])
    cell = ["line", "audio", "dimension"]
    own = ratings.groupby([*cell, "rater"], as_index=False).score.mean()
    means = ratings.groupby(cell, as_index=False).agg(score=("score", "mean"), raters=("rater", "nunique"))

    def both(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
        a, b = (scores.rename(columns={"audio": name}) for name in _CLIPS)
        table = pairs.merge(a, on=["line", "audio_a"]).merge(
            b, on=["line", "audio_b", *keys], suffixes=("_a", "_b")
        )
        return table.assign(lead=table.score_a - table.score_b)

    by_rater, by_mean = both(own[own.rater != ""], ["dimension", "rater"]), both(means, ["dimension"])
    keys = ["line", *_CLIPS, "dimension"]
    shared = by_mean.join(by_rater.groupby(keys).size().rename("shared"), on=keys).shared.fillna(0)
    has_panel = 2 * shared >= np.minimum(by_mean.raters_a, by_mean.raters_b)
    return pd.concat(
        [by_rater.merge(by_mean.loc[has_panel, keys]), by_mean[~has_panel].assign(rater=MEAN)],
        ignore_index=True,
    )


def _ring(places: np.ndarray) -> Iterator[tuple[int, int]]:
    """Every two, in an order of which any start uses each about as often."""
    count = len(places)
    for step in range(1, count // 2 + 1):
        for at in range(step if 2 * step == count else count):
            yield places[at], places[(at + step) % count]


def pairs_and_votes(
    comparisons: pd.DataFrame, margins: dict[str, float], overall: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Two clips are one pair in whichever order they were heard, and the pair's own order is drawn."""
    names = list(zip(comparisons.name_a, comparisons.name_b, strict=True))
    is_turned = {(a, b): fingerprint(a, b) > fingerprint(b, a) for a, b in set(names)}
    turned = pd.Series(list(map(is_turned.__getitem__, names)), comparisons.index)
    others = {f"{kind}_{a}": f"{kind}_{b}" for kind in ("audio", "system", "name") for a, b in ("ab", "ba")}
    rows = pd.concat(
        [comparisons[~turned], comparisons[turned].rename(columns=others).assign(lead=lambda t: -t.lead)]
    )
    pairs = rows.sort_values(["line", "name_a", "name_b"]).drop_duplicates(_CLIPS)
    pairs = pairs.assign(pair_id=list(map(pair_id, pairs.line, pairs.name_a, pairs.name_b)))
    rows = rows.merge(pairs[[*_CLIPS, "pair_id"]])
    # Rows without a rater are several people's, or else a mean.
    unnamed = rows[rows.rater == ""].groupby(["pair_id", "dimension"]).rater
    numbered = ("row " + (unnamed.cumcount() + 1).astype(str)).where(unnamed.transform("size") > 1, MEAN)
    rows["rater"] = rows.rater.mask(rows.rater == "", numbered)
    votes = rows.groupby(["pair_id", "rater", "dimension"], as_index=False).lead.mean().round({"lead": 9})
    winners = votes[(votes.dimension == overall) & (votes.lead != 0)].assign(dimension=OVERALL)
    votes = pd.concat([votes[votes.dimension != OVERALL], winners]).sort_values(
        ["pair_id", "rater"], kind="stable"
    )
    if votes.empty:
        raise UserError("Every answer is a draw on Overall, which has no Tie, so there is no vote.")
    is_tie = (votes.dimension != OVERALL) & (votes.lead.abs() <= votes.dimension.map(margins).round(9))
    votes["verdict"] = np.where(is_tie, "Tie", np.where(votes.lead > 0, "A", "B"))
    pairs = pairs.rename(columns={"audio_a": "candidate_a", "audio_b": "candidate_b"})
    return pairs, votes.drop(columns="lead").reset_index(drop=True)


def overall_source(dimensions: list[str], settings: ImportSettings) -> str:
    source = dimension_name(settings.overall or (dimensions[0] if len(dimensions) == 1 else OVERALL))
    if source not in dimensions:
        raise UserError(
            f"A judge needs Overall votes. Say which of {', '.join(dimensions)} gives them, with --set "
            "imports.overall=NAME."
        )
    return source
