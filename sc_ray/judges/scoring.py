"""What a judge says of one recording, and its results as a scores table."""

from collections.abc import Mapping, Sequence

import pandas as pd
from pydantic import BaseModel

from sc_ray.measures.faults import Flag, flags_text
from sc_ray.measures.survey import Surveyed
from sc_ray.measures.turns import CALL_MEASURES


class Score(BaseModel):
    score: float | None
    """None where the scale does not apply. We round to two decimals, since "4,125" could be thousands."""
    rationale: str


class Scorecard(BaseModel):
    """A score on every scale, or an error and none. The rest comes from the signal, whatever the judge."""

    scores: dict[str, Score] = {}
    flags: list[Flag] = []
    call: dict[str, float] = {}
    """The call measures, where the two sides are apart."""
    seconds: float | None = None
    error: str = ""

    def with_signal(self, call: Surveyed) -> "Scorecard":
        seconds = round(call.survey.seconds, 2)
        signal = {"flags": call.survey.flags, "call": call.call_measures, "seconds": seconds}
        return self.model_copy(update=signal)


def scores_table(rater: str, dimensions: Sequence[str], cards: Mapping[str, Scorecard]) -> pd.DataFrame:
    """A row for each item_id and dimension."""
    rows = [
        {"item_id": item_id, "rater": rater, "dimension": name, "error": card.error}
        | ({"rationale": ""} if card.error else dict(card.scores[name]))
        | {"flags": flags_text(card.flags), "seconds": card.seconds, **card.call}
        for item_id, card in cards.items()
        for name in dimensions
    ]
    numbers = ["score", "seconds", *CALL_MEASURES]
    columns = ["item_id", "rater", "dimension", "score", "rationale", "error", "flags", *numbers[1:]]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(numbers, float))
