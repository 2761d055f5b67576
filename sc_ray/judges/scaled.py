"""The calibrated judge of single recordings: measures, and lines fitted to listeners' scores."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from sc_ray.calibration.scales import Line, ScaleCalibration, ScaleFit, Term
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge, Judgment
from sc_ray.judges.profile import Profile, ScaleFigures, version_of
from sc_ray.judges.scoring import Score, Scorecard
from sc_ray.measures.catalogue import MEASURES, phrase, require_known
from sc_ray.measures.items import analyse_items, applicable, item_values, worst_spot
from sc_ray.measures.measurer import Measurer, analyser
from sc_ray.measures.pauses import SPEECH
from sc_ray.measures.survey import Surveyed
from sc_ray.measures.turns import CALL_MEASURES
from sc_ray.rubric.rubric import Rubric
from sc_ray.rubric.scales import ScaledRubric
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.progress import progress
from sc_ray.runtime.store import Store


class ScaledCard(BaseModel):
    kind: str = "scaled"
    name: str = "calibrated"
    rubric: ScaledRubric
    calibration: ScaleCalibration
    settings: dict[str, object]


class ScaledJudge(Judge):
    def __init__(self, card: ScaledCard) -> None:
        self.name, self._card, self._fits = card.name, card, card.calibration.dimensions
        self.rubric = Rubric(dimensions=())
        names = {name for fit in self._fits.values() for line in fit.lines for name in line.measures}
        self._heard = names - set(CALL_MEASURES)
        require_known(self._heard)

    @property
    def scales(self) -> ScaledRubric:
        return self._card.rubric

    @property
    def profile(self) -> Profile:
        dev = {name: ScaleFigures(**dict(fit)) for name, fit in self._fits.items()}
        version = version_of(self._card)
        return Profile(name=self.name, kind="calibrated", version=version, scales=self.scales, scales_dev=dev)

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        raise UserError("This judge scores single recordings, and cannot compare a pair. Use `sc-ray score`.")

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return self.judge(pairs)

    def warm_up(self) -> None:
        for name in {SPEECH.name, *(MEASURES[name].analysis.name for name in self._heard)}:
            analyser(name)

    def rate(self, calls: Sequence[Surveyed], as_stage: bool, run: int) -> list[Scorecard]:
        store, cards = Store.default(), []
        chosen = [(call, {name: _line_for(fit, call) for name, fit in self._fits.items()}) for call in calls]
        if as_stage:
            analyse_items([(call, _measures(lines)) for call, lines in chosen], store)
        measurer = Measurer(store)
        with progress("Scoring recordings", len(calls) * as_stage) as advance:
            for call, lines in chosen:
                try:
                    cards.append(Scorecard(scores=self._scores(measurer, call, lines)))
                except RowError as error:
                    cards.append(Scorecard(error=str(error)))
                advance(1)
        return cards

    def _scores(self, measurer: Measurer, call: Surveyed, lines: dict[str, Line | str]) -> dict[str, Score]:
        values = item_values(measurer, call, names := _measures(lines))
        if not names:
            raise RowError(
                f"No scale of this judge applies to {call.item.audio.name}. {next(iter(lines.values()))}"
            )
        return {
            name: Score(score=None, rationale=line)
            if isinstance(line, str)
            else _score(measurer, call, line, values)
            for name, line in lines.items()
        }


def _line_for(fit: ScaleFit, call: Surveyed) -> Line | str:
    """Or the reason why there is none."""
    if fit.needs and fit.needs not in call.call_measures:
        return f"Listeners do not score this on a call with no {fit.needs.replace('_', ' ')}."
    usable = applicable((name for line in fit.lines for name in line.measures), call)
    for line in fit.lines:
        if usable.issuperset(line.measures):
            return line
    smallest = min(fit.lines, key=lambda line: len(line.terms))
    lacking = [name for name in smallest.measures if name not in usable]
    return f"It takes {', '.join(lacking)}. Give the text, language or two sides that it was calibrated with."


def _measures(lines: dict[str, Line | str]) -> list[str]:
    return sorted({name for line in lines.values() if isinstance(line, Line) for name in line.measures})


def _score(measurer: Measurer, call: Surveyed, line: Line, values: dict[str, float]) -> Score:
    """The rationale has the two measures that moved the score most, and where to listen if it fell."""
    if not (terms := [term for term in line.terms if term.measure in values]):
        return Score(score=None, rationale=f"The recording has no {' or '.join(line.measures)} to go by.")
    effects = np.array([term.effect(values[term.measure]) for term in terms])
    total = effects.sum()
    strongest = [terms[n] for n in np.argsort(-effects * np.sign(total))[:2] if effects[n] * total > 0]
    sentences = [_sentence(term, values[term.measure], total > 0) for term in strongest]
    spots = (worst_spot(measurer, call, term.measure) for term in strongest if total < 0)
    return Score(
        score=round(float(line.score(total)), 2),
        rationale=" ".join([*sentences, next(filter(None, spots), "")]).strip() or "No measure stands out.",
    )


def _sentence(term: Term, value: float, is_gain: bool) -> str:
    what = CALL_MEASURES[term.measure].phrase if term.measure in CALL_MEASURES else phrase(term.measure)
    usual = float(term.ranking.value(0))
    return f"{'Raised' if is_gain else 'Lowered'} by its {what}: {value:.2f}, where {usual:.2f} is usual."
