"""Screening measures against the listeners' majority by grouped out-of-fold prediction (section 4.1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from sc_ray.calibration.mapping import Mapping, frequencies
from sc_ray.calibration.targets import NO_MAJORITY, Targets
from sc_ray.evaluation.tallies import NO_ANSWER
from sc_ray.runtime.settings import Settings

Names = tuple[str, ...]
Fitter = Callable[[Targets, Names], Mapping | None]
Folds = Sequence[tuple[np.ndarray, np.ndarray]]


class CalibrateSettings(Settings):
    recipe: Literal["combined", "paper"] = "combined"
    """Several measures fitted to vote shares, or one for each dimension fitted to the majority."""
    folds: int = Field(5, ge=2)
    seed: int = Field(42, ge=0, lt=2**32)


class Screened(BaseModel):
    """One candidate's out-of-fold figures. The baseline is the candidate with no measures."""

    measures: Names
    score: float
    """Macro-F1 for a dimension, accuracy for Overall."""
    log_loss: float
    beats_baseline: bool = False


class Checks(BaseModel):
    """Held-out scores to read a judge's own against. None where the table lacks what they take."""

    lengths_only: float | None = None
    systems_only: float | None = None
    unseen_system: float | None = None
    """Of the judge, on the pairs of each system in turn, fitted without them."""


class DimensionFit(BaseModel):
    pairs: int
    baseline: Screened
    screened: list[Screened]
    """Best first."""
    mappings: list[Mapping]
    """Those that beat the baseline, best first. A pair is judged by the first that applies to it."""
    frequencies: Mapping
    checks: Checks = Checks()


@dataclass(frozen=True)
class HeldOut:
    """What each pair got from a fit that never saw its group. `NO_ANSWER` where no fit applied."""

    probabilities: np.ndarray
    answers: np.ndarray

    def over(self, other: "HeldOut") -> "HeldOut":
        """These answers, and the other's where there are none."""
        has = self.answers != NO_ANSWER
        probabilities = np.where(has[:, None], self.probabilities, other.probabilities)
        return HeldOut(probabilities, np.where(has, self.answers, other.answers))

    @classmethod
    def blank(cls, pairs: int) -> "HeldOut":
        return cls(np.full((pairs, 3), 1 / 3), np.full(pairs, NO_ANSWER))


def select(
    targets: Targets, candidates: Sequence[Names], fitter: Fitter, settings: CalibrateSettings
) -> tuple[DimensionFit, HeldOut]:
    folds = targets.folds(settings.folds, settings.seed)
    prior = held_out(targets, (), lambda seen, _: frequencies(seen), folds)
    # Taken fold by fold, the commonest class of an even split would be the rarer one among the held out.
    commonest = HeldOut(prior.probabilities, np.full(len(targets), targets.commonest))
    baseline = _scored((), targets, commonest)

    screened, predicted = [], {}
    for names in candidates:
        predicted[names] = held_out(targets, names, fitter, folds)
        if (predicted[names].answers != NO_ANSWER).any():
            # Pairs without the measures get the frequencies' answer, so all candidates face the same pairs.
            result = _scored(names, targets, predicted[names].over(prior))
            # Guessing at random beats a constant answer on macro-F1, but not on log loss.
            result.beats_baseline = result.score > baseline.score and result.log_loss < baseline.log_loss
            screened.append(result)
    # The paper ranks by score. Log loss is the less noisy of the two.
    screened.sort(key=lambda result: result.log_loss)
    screened.sort(
        key=lambda result: (not result.beats_baseline, -result.score * (settings.recipe == "paper"))
    )

    fitted = {item.measures: _fit(targets, item.measures, fitter) for item in screened if item.beats_baseline}
    kept = {names: mapping for names, mapping in fitted.items() if mapping}
    # Where the judge has no measure it falls back on the frequencies, but it never guesses Overall.
    answers = prior if targets.may_tie or not kept else HeldOut.blank(len(targets))
    for names in reversed(kept):
        answers = predicted[names].over(answers)
    fit = DimensionFit(
        pairs=int((targets.gold != NO_MAJORITY).sum()),
        baseline=baseline,
        screened=screened,
        mappings=list(kept.values()),
        frequencies=frequencies(targets),
    )
    return fit, answers


def held_out(targets: Targets, names: Names, fitter: Fitter, folds: Folds) -> HeldOut:
    result = HeldOut.blank(len(targets))
    for seen, held in folds:
        if mapping := _fit(targets[seen], names, fitter):
            rows = held[targets.having(mapping.measures)[held]]
            gaps = targets[rows].gaps(mapping.measures)
            result.probabilities[rows] = mapping.probabilities(gaps)
            result.answers[rows] = mapping.decide(gaps, targets.may_tie)
    return result


def _fit(targets: Targets, names: Names, fitter: Fitter) -> Mapping | None:
    usable = targets[targets.having(names)]
    return fitter(usable, names) if (usable.gold != NO_MAJORITY).sum() > 1 else None


def _scored(names: Names, targets: Targets, result: HeldOut) -> Screened:
    score, log_loss = targets.score(result.answers), targets.log_loss(result.probabilities)
    return Screened(measures=names, score=score, log_loss=log_loss)
