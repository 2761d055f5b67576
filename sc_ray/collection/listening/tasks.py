"""What raters are given: pairs to compare, recordings to score, or two judges' rationales."""

from collections.abc import Sequence

import pandas as pd
from pydantic import BaseModel

from sc_ray.collection.settings import AnnotateSettings
from sc_ray.data.items import CHANNELS
from sc_ray.data.pairs import AUDIO_COLUMNS, CANDIDATES, texts_of
from sc_ray.data.tables import Record
from sc_ray.evaluation import tallies
from sc_ray.rubric.rubric import CHOICES, OVERALL, rubric_of
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import fingerprint

STRATA = ("right", "partly right", "wrong")
"""Both judges match the listeners on everything; on Overall but not on every dimension; not on Overall."""
_TEXTS = {"reference": "source_text", "candidate_a": "text_a", "candidate_b": "text_b"}
_YES = ("true", "yes", "y", "1", "1.0", "x")
_MOST_ANCHORS = 0.1


class Sound(BaseModel):
    role: str
    """Its column."""
    files: list[str]
    """A call may have one for each side. Once the test is made, there is only its own copy."""
    text: str = ""
    agent_channel: str = ""


class Task(BaseModel):
    id: str
    sounds: list[Sound]
    raters: int | None
    """How many should get it. An anchor has None, and goes to all."""
    rationales: list[list[tuple[str, str, str]]] = []
    """Each judge's dimensions, verdicts and prose."""
    stratum: str = ""


def pair_tasks(pairs: pd.DataFrame, settings: AnnotateSettings) -> list[Task]:
    """The pairs marked `to_rate`, or else those outside train, where no vote would be used."""
    if "to_rate" in pairs:
        pairs = pairs[pairs.to_rate.str.lower().isin(_YES)]
    elif "split" in pairs:
        pairs = pairs[pairs.split != "train"]
    if pairs.empty:
        raise UserError(
            "No pair is to be rated. Mark some as to_rate or, without that column, as dev or test."
        )
    return _anchored([(row["pair_id"], _sounds(row)) for row in pairs.to_dict("records")], settings)


def item_tasks(items: pd.DataFrame, settings: AnnotateSettings) -> list[Task]:
    def sound(row: Record) -> Sound:
        files = [row["audio"], *filter(None, [row.get("caller_audio")])]
        channel = row["agent_channel"] * (row["agent_channel"] in CHANNELS)
        return Sound(role="recording", files=files, text=row.get("text", ""), agent_channel=channel)

    return _anchored([(row["item_id"], [sound(row)]) for row in items.to_dict("records")], settings)


def _sounds(row: Record) -> list[Sound]:
    texts = texts_of({column: row.get(column) for column in (*_TEXTS.values(), "target_text")})
    given = [column for column in AUDIO_COLUMNS if row.get(column) or column in CANDIDATES]
    return [Sound(role=role, files=[row[role]], text=texts.get(_TEXTS.get(role, ""), "")) for role in given]


def _anchored(rows: list[tuple[str, list[Sound]]], settings: AnnotateSettings) -> list[Task]:
    rows.sort(key=lambda row: fingerprint(row[0], settings.seed))
    anchors = min(settings.anchors, round(_MOST_ANCHORS * len(rows)))
    return [
        Task(id=name, sounds=sounds, raters=None if place < anchors else settings.raters_per_pair)
        for place, (name, sounds) in enumerate(rows)
    ]


def rationale_tasks(
    pairs: pd.DataFrame, judged: Sequence[pd.DataFrame], votes: pd.DataFrame, settings: AnnotateSettings
) -> list[Task]:
    """Pairs on whose Overall the two judges agree, taken from each stratum in turn."""
    cell = ["pair_id", "dimension"]
    first, second = (
        each.loc[~each.swapped & (each.verdict != ""), [*cell, "verdict", "rationale"]] for each in judged
    )
    gold = tallies.majorities(tallies.vote_counts(votes))[[*cell, "gold"]]
    both = first.merge(second, on=cell, suffixes=("_1", "_2")).merge(gold, how="left")
    truth = both.gold.map(dict(enumerate(CHOICES)))
    both["is_right"] = truth.isna() | ((both.verdict_1 == truth) & (both.verdict_2 == truth))
    by_pair = both.groupby("pair_id")
    has_prose = (by_pair.rationale_1.max() != "") & (by_pair.rationale_2.max() != "")
    rows = both[(both.dimension == OVERALL) & (both.verdict_1 == both.verdict_2) & truth.notna()]
    rows = rows[rows.pair_id.map(has_prose).astype(bool) & rows.pair_id.isin(set(pairs.pair_id))]
    if rows.empty:
        raise UserError(
            "No pair has a rationale from both judges, one Overall verdict, and a majority of listeners."
        )
    levels = (~rows.pair_id.map(by_pair.is_right.all())).astype(int) + ~rows.is_right
    rows = rows.assign(
        level=levels, draw=[fingerprint(name, settings.seed) for name in rows.pair_id]
    ).sort_values("draw")
    rows = rows.loc[rows.groupby("level").cumcount().sort_values(kind="stable").index[: settings.comparisons]]
    rubric, described = rubric_of(both.dimension), pairs.set_index("pair_id")

    def task(place: int, name: str, level: int) -> Task:
        said = by_pair.get_group(name).set_index("dimension")
        order = [dimension for dimension in rubric.names if dimension in said.index]
        return Task(
            id=name,
            sounds=_sounds(described.loc[name].to_dict()),
            raters=1 + (place < round(settings.repeat_share * len(rows))),
            rationales=[
                [(d, said.at[d, f"verdict_{n}"], said.at[d, f"rationale_{n}"]) for d in order] for n in "12"
            ],
            stratum=STRATA[level],
        )

    return list(map(task, range(len(rows)), rows.pair_id, rows.level))
