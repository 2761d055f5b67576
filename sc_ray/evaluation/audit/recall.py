"""How often the judge and the people notice a known defect, by scoring a copy below its clean source."""

from typing import Literal

import pandas as pd
from pydantic import BaseModel

from sc_ray.evaluation.audit.ratings import Ratings
from sc_ray.evaluation.audit.settings import AuditSettings
from sc_ray.evaluation.audit.statistics import holm, mcnemar, newcombe, trials_needed
from sc_ray.evaluation.bootstrap import Interval, wilson

Finding = Literal[
    "judge notices more", "people notice more", "parity", "neither notices", "undecided", "underpowered"
]


class Recall(BaseModel):
    defect: str
    dimension: str
    clips: int
    clips_needed: int
    judge: float
    judge_interval: Interval
    people: float
    people_interval: Interval
    difference: float
    interval: Interval
    mcnemar_p: float
    holm_p: float
    """`mcnemar_p`, adjusted for the number of cells."""
    finding: Finding


def recalls(dimensions: dict[str, Ratings], settings: AuditSettings) -> list[Recall]:
    cells = [
        _cell(str(defect), name, clips, settings)
        for name, ratings in dimensions.items()
        for defect, clips in _noticed(ratings, settings).groupby("defect")
    ]
    for cell, adjusted in zip(cells, holm([cell.mcnemar_p for cell in cells]), strict=True):
        cell.holm_p = adjusted
    return sorted(cells, key=lambda cell: cell.defect)


def _noticed(ratings: Ratings, settings: AuditSettings) -> pd.DataFrame:
    """Of the copies whose source both sides scored. The judge misses one that it fails on."""
    items = ratings.items.assign(people=ratings.by_recording(ratings.people.score))
    copies, sides = items[items.source_id != ""], ["judge", "people"]
    clean = items[sides].reindex(copies.source_id).set_axis(copies.index)
    noticed = clean - copies[sides] >= settings.defect_drop - 1e-9
    return noticed.assign(defect=copies.defect)[clean.notna().all(axis="columns") & copies.people.notna()]


def _cell(defect: str, dimension: str, noticed: pd.DataFrame, settings: AuditSettings) -> Recall:
    clips, judge, people, margin = (
        len(noticed),
        noticed.judge.mean(),
        noticed.people.mean(),
        settings.recall_margin,
    )
    low, high = interval = newcombe(judge, people, clips)
    p = mcnemar(int((noticed.judge & ~noticed.people).sum()), int((noticed.people & ~noticed.judge).sum()))
    # Two hits and two misses are added to each side, or a few clips that agree would seem to be enough.
    needed = trials_needed(((judge + people) / 2 * clips + 2) / (clips + 4), margin)
    findings: dict[Finding, bool] = {
        "judge notices more": p < 0.05 and low > 0,
        "people notice more": p < 0.05 and high < 0,
        "underpowered": clips < needed,
        "neither notices": max(judge, people) < margin,
        "parity": -margin < low and high < margin,
        "undecided": True,
    }
    return Recall(
        defect=defect,
        dimension=dimension,
        clips=clips,
        clips_needed=needed,
        judge=judge,
        judge_interval=wilson(judge, clips),
        people=people,
        people_interval=wilson(people, clips),
        difference=judge - people,
        interval=interval,
        mcnemar_p=p,
        holm_p=p,
        finding=next(finding for finding, holds in findings.items() if holds),
    )
