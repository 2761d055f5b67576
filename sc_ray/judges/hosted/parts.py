"""Scoring with a hosted model. A long recording is heard in parts, whose scores are then joined."""

from collections.abc import Sequence

import numpy as np

from sc_ray.data.calls import Excerpt, Times
from sc_ray.judges.hosted.asker import Answer, Turn
from sc_ray.judges.scoring import Score, Scorecard
from sc_ray.measures.survey import Surveyed
from sc_ray.rubric.scales import Rating, ScaledRubric, parse_ratings, scoring_turn


def turn_about(call: Surveyed, times: Times, is_part: bool) -> Turn:
    item = call.item
    both = Excerpt.cut(item, times, with_caller=True) if call.has_sides else None
    return scoring_turn(Excerpt.cut(item, times), both, item.text, item.language, is_part)


def scorecard(rubric: ScaledRubric, parts: Sequence[Times], answers: Sequence[Answer]) -> Scorecard:
    """With a part missing there is no score, since that part may be the bad one."""
    for times, answer in zip(parts, answers, strict=False):
        if answer.error:
            return Scorecard(error=_where(times) * (len(parts) > 1) + answer.error)
    replies = [parse_ratings(rubric, answer.reply) for answer in answers]
    return Scorecard(
        scores={name: _joined(parts, [each[name] for each in replies]) for name in rubric.scales}
    )


def _joined(parts: Sequence[Times], ratings: Sequence[Rating]) -> Score:
    """The mean by length over the parts where the scale applies, with the worst part's rationale."""
    scores = np.array([rating.score for rating in ratings], float)
    if len(parts) == 1 or not (applies := ~np.isnan(scores)).any():
        return Score(score=ratings[0].score, rationale=ratings[0].rationale)
    mean, worst = (
        np.average(scores[applies], weights=np.ptp(parts, axis=1)[applies]),
        int(np.nanargmin(scores)),
    )
    rationale = f"{_where(parts[worst])}{scores[worst]:g}, the lowest. {ratings[worst].rationale}"
    return Score(score=round(mean, 2), rationale=rationale)


def _where(times: Times) -> str:
    return "The part from {:.0f} to {:.0f} s: ".format(*times)
