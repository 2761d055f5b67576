"""The pairs on which the judge is most at odds with the listeners."""

import pandas as pd
from pydantic import BaseModel, Field

from sc_ray.data.pairs import AUDIO_COLUMNS, SYSTEMS, pairs_of
from sc_ray.data.study import Study
from sc_ray.evaluation import tallies
from sc_ray.evaluation.agreement import answered, deciding
from sc_ray.evaluation.confidence import confidence_of
from sc_ray.rubric.rubric import CHOICES

_SHOWN = 8


class Contrast(BaseModel):
    dimension: str
    votes: dict[str, int]
    verdict: str
    confidence: float
    rationale: str
    agrees: bool


class Disagreement(BaseModel):
    pair_id: str
    texts: dict[str, str]
    """The pair's texts and systems, by column."""
    dimensions: list[Contrast]
    clips: dict[str, str] = Field({}, exclude=True)
    """Paths by column. They stay out of `report.json`, which may be shared."""


def worst_disagreements(predictions: pd.DataFrame, study: Study) -> list[Disagreement]:
    """Wrong Overall verdicts, by the listeners' consensus times the judge's confidence."""
    counts = tallies.vote_counts(study.votes)
    table = answered(predictions[~predictions.swapped], tallies.majorities(counts))
    table = table.assign(confidence=confidence_of(table))[table.answer != tallies.NO_ANSWER]
    wrong = deciding(table).query("answer != gold")
    order = (wrong.consensus * wrong.confidence).sort_values(ascending=False, kind="stable").index
    rows = study.pairs.set_axis(study.pairs.pair_id).loc[wrong.pair_id[order].unique()[:_SHOWN]]
    return [
        Disagreement(
            pair_id=pair.pair_id,
            texts=pair.texts | {column: row[column] for column in SYSTEMS if row.get(column)},
            clips={column: row[column] for column in AUDIO_COLUMNS if row.get(column)},
            dimensions=[
                Contrast(
                    **item,
                    votes=dict(zip(CHOICES, counts.loc[pair.pair_id, item["dimension"]], strict=True)),
                    agrees=item["answer"] == item["gold"],
                )
                for item in table[table.pair_id == pair.pair_id].to_dict("records")
            ],
        )
        for pair, row in zip(pairs_of(rows), rows.to_dict("records"), strict=True)
    ]
