"""The calibrated judge: acoustic measures, and mappings fitted to listeners' votes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import BaseModel

from sc_ray.calibration.fit import Calibration
from sc_ray.calibration.mapping import Mapping
from sc_ray.calibration.select import DimensionFit
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.evaluation.agreement import Agreement
from sc_ray.judges.evidence import Locate, explain
from sc_ray.judges.judge import Judge, Judgment, Verdict
from sc_ray.judges.profile import Profile, version_of
from sc_ray.measures.catalogue import MEASURES, require_known
from sc_ray.measures.measurer import Measurer, Values, analyser, needs_with_check
from sc_ray.measures.stage import map_measured
from sc_ray.rubric.rubric import CHOICES, OVERALL, Rubric
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import Store


class CalibratedCard(BaseModel):
    """All that a calibrated judge is, as its folder holds it."""

    kind: str = "calibrated"
    name: str = "calibrated"
    rubric: Rubric
    calibration: Calibration
    settings: dict[str, object]

    @property
    def dev(self) -> Agreement:
        return self.calibration.dev


class CalibratedJudge(Judge):
    def __init__(self, card: CalibratedCard) -> None:
        self.name, self.rubric, self._card = card.name, card.rubric, card
        self._fits = card.calibration.dimensions
        names = {name for fit in self._fits.values() for mapping in fit.mappings for name in mapping.measures}
        require_known(
            measures := [name for name in names if name in MEASURES or not name.startswith("metric_")]
        )
        self._listens = bool(measures) or not names

    @property
    def profile(self) -> Profile:
        card = self._card
        return Profile(
            name=self.name, kind=card.kind, version=version_of(card), rubric=self.rubric, dev=card.dev
        )

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        measurer = Measurer(Store.default())
        return [self._judge(measurer, pair) for pair in pairs]

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return map_measured("Judging pairs", self._judge, self._first_needs, pairs)

    def warm_up(self) -> None:
        for fit in self._fits.values():
            for name in (name for mapping in fit.mappings for name in mapping.measures if name in MEASURES):
                analyser(MEASURES[name].analysis.name)

    def _usable(self, dimension: str, pair: Pair) -> list[Mapping]:
        def has(name: str) -> bool:
            return MEASURES[name].applies(pair) if name in MEASURES else name in pair.metrics

        mappings = (
            item for item in self._fits[dimension].mappings if item.languages in (None, pair.languages)
        )
        return [mapping for mapping in mappings if all(map(has, mapping.measures))]

    def _first_needs(self, pair: Pair) -> dict[Clip, set[str]]:
        """The analyses behind each dimension's first choice."""
        names = [
            name for key in self._fits for mapping in self._usable(key, pair)[:1] for name in mapping.measures
        ]
        return needs_with_check(pair, names) if self._listens else {}

    def _judge(self, measurer: Measurer, pair: Pair) -> Judgment:
        try:
            measurer.prepare(self._first_needs(pair))
            verdicts = {name: self._verdict(measurer, pair, name) for name in self.rubric.names}
        except RowError as error:
            return Judgment(error=str(error))
        summary = "There is no reference."
        if self._listens and "reference" in pair.clips:
            summary = f"The reference lasts {measurer.seconds(pair.clips['reference']):.1f} s."
        return Judgment(verdicts=verdicts, summary=summary)

    def _verdict(self, measurer: Measurer, pair: Pair, dimension: str) -> Verdict:
        fit = self._fits[dimension]
        for mapping in self._usable(dimension, pair):
            values = measurer.values(pair, mapping.measures)
            if all(name in values for name in mapping.measures):
                return _decide(mapping, values, dimension, partial(measurer.locate, pair))
        if not fit.mappings:
            return _undecided(fit, dimension, "No measure follows the listeners on this.")
        if dimension == OVERALL:
            wanted = ", ".join(dict.fromkeys(name for mapping in fit.mappings for name in mapping.measures))
            short = [clip for clip in pair.clips.values() if self._listens and measurer.seconds(clip) < 0.5]
            raise RowError(
                "".join(f"{clip.name} lasts only {measurer.seconds(clip):.1f} s. " for clip in short)
                + f"None of this judge's measures ({wanted}) can be taken on this pair. Give the reference, "
                "texts or columns that it was calibrated with, and clips that hold speech."
            )
        return _undecided(fit, dimension, "This pair lacks what is needed to measure this.")


def _decide(mapping: Mapping, values: Values, dimension: str, locate: Locate) -> Verdict:
    sides = np.array([values[name] for name in mapping.measures])
    gaps = sides[:, 0] - sides[:, 1]
    choice = CHOICES[mapping.decide(gaps, may_tie=dimension != OVERALL)]
    p_a, p_tie, p_b = mapping.probabilities(gaps).tolist()
    return Verdict(
        verdict=choice,
        p_a=p_a,
        p_tie=p_tie,
        p_b=p_b,
        rationale=explain(mapping, sides, dimension, "Tie" if p_a == p_b else choice, locate),
        undecided=dimension == OVERALL and p_a == p_b,
        unfamiliar=mapping.is_unfamiliar(sides),
    )


def _undecided(fit: DimensionFit, dimension: str, reason: str) -> Verdict:
    p_a, p_tie, p_b = fit.frequencies.probabilities(np.zeros(0)).tolist()
    choice = "A" if dimension == OVERALL else "Tie"
    return Verdict(verdict=choice, p_a=p_a, p_tie=p_tie, p_b=p_b, rationale=reason, undecided=True)
