"""The interface of every judge, and its results as a votes table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic import BaseModel

from sc_ray.data.audio import Audio, Clip
from sc_ray.data.calls import Item, sides_of
from sc_ray.data.items import channel_named
from sc_ray.data.pairs import Pair, texts_of
from sc_ray.data.predictions import SWAPPED
from sc_ray.data.votes import COLUMNS
from sc_ray.judges.profile import Profile
from sc_ray.judges.scoring import Scorecard
from sc_ray.measures.survey import Surveyed, survey_items
from sc_ray.rubric.rubric import CHOICES, Choice, Rubric
from sc_ray.rubric.scales import ScaledRubric
from sc_ray.runtime.errors import RowError, UserError


class Verdict(BaseModel):
    verdict: Choice
    p_a: float
    p_tie: float
    p_b: float
    rationale: str
    undecided: bool = False
    """The judge had nothing to go on. Overall has no Tie, so it then says A, at 0.5 each."""
    unfamiliar: bool = False
    """The pair is far outside what the judge was fitted on, so do not trust its probabilities."""


class Judgment(BaseModel):
    """A verdict for every dimension and for `overall`, or an error and none."""

    verdicts: dict[str, Verdict] = {}
    summary: str = ""
    """About the reference."""
    error: str = ""

    def without_prose(self) -> "Judgment":
        verdicts = {name: item.model_copy(update={"rationale": ""}) for name, item in self.verdicts.items()}
        return self.model_copy(update={"verdicts": verdicts, "summary": ""})

    def mirrored(self) -> "Judgment":
        """A judgment of the swapped pair, with A and B named as in the pair itself."""
        verdicts = {
            name: item.model_copy(
                update={
                    "verdict": CHOICES[::-1][CHOICES.index(item.verdict)],
                    "p_a": item.p_b,
                    "p_b": item.p_a,
                    "rationale": f"With A and B exchanged: {item.rationale}",
                }
            )
            for name, item in self.verdicts.items()
        }
        return self.model_copy(update={"verdicts": verdicts})


@dataclass(frozen=True)
class Sampling:
    samples: int
    temperature: float

    @classmethod
    def of(cls, samples: int | None, temperature: float | None) -> "Sampling | None":
        if samples is None and temperature is None:
            return None
        temperature = 0.7 if temperature is None else temperature
        if samples is None or not 2 <= samples <= 100 or not 0.01 <= temperature <= 2:
            raise UserError("Voting takes --samples from 2 to 100, and a --temperature from 0.01 to 2.")
        return cls(samples, temperature)


class Judge(ABC):
    name: str
    """The `rater` of its votes."""
    rubric: Rubric

    @property
    @abstractmethod
    def profile(self) -> Profile: ...

    @abstractmethod
    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        """One batch, in this process. A pair that cannot be judged gets an error, and the rest go on."""

    @abstractmethod
    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        """A whole table, with progress, and on Ray when that gains."""

    @abstractmethod
    def warm_up(self) -> None:
        """Load now the models that the first pair would otherwise wait for."""

    def sampled(self, sampling: Sampling) -> "Judge":
        """This judge, answering by a vote of sampled replies."""
        raise UserError(f"The {self.name} judge gives the same answer every time. Leave out --samples.")

    def verdicts_only(self) -> "Judge":
        """This judge, without the prose that takes most of its time."""
        raise UserError(f"--verdicts-only is for trained judges, and {self.name} is not one. Leave it out.")

    @property
    def scales(self) -> ScaledRubric:
        """The rubric on which it scores single recordings."""
        raise UserError(
            f"The {self.name} judge compares pairs, and cannot score one recording. "
            "Use a hosted judge, or one from `sc-ray calibrate ITEMS --scores S`."
        )

    def rate(self, calls: Sequence[Surveyed], as_stage: bool, run: int) -> list[Scorecard]:
        """Each one's scores or error. A judge with `scales` has this."""
        raise NotImplementedError

    def score_items(self, items: Sequence[Item], as_stage: bool = False, run: int = 0) -> list[Scorecard]:
        """A stage shows its progress, and runs on Ray when that gains. Another `run` asks afresh."""
        _ = self.scales  # Refuses before any audio is read.
        try:
            calls = survey_items(items, as_stage)
            rated = iter(self.rate([call for call in calls if isinstance(call, Surveyed)], as_stage, run))
        finally:
            sides_of.cache_clear()  # An upload is not kept.
        return [
            next(rated).with_signal(call) if isinstance(call, Surveyed) else Scorecard(error=str(call))
            for call in calls
        ]

    def score(
        self,
        audio: Audio,
        *,
        agent_channel: str | None = None,
        caller_audio: Audio | None = None,
        text: str = "",
        language: str = "",
    ) -> Scorecard:
        """Score a path or `(samples, rate)`. Raises `UserError` if it cannot be scored."""
        caller = None if caller_audio is None else Clip.of(caller_audio, "caller_audio")
        item = Item("", Clip.of(audio, "audio"), caller, channel_named(agent_channel), text, language)
        [card] = self.score_items([item])
        if card.error:
            raise RowError(card.error)
        return card

    def compare(
        self,
        a: Audio,
        b: Audio,
        reference: Audio | None = None,
        *,
        target_reference: Audio | None = None,
        source_text: str | None = None,
        target_text: str | None = None,
        text_a: str | None = None,
        text_b: str | None = None,
        source_language: str | None = None,
        target_language: str | None = None,
    ) -> Judgment:
        """Judge one pair of paths or `(samples, rate)`. Raises `UserError` if it cannot be judged."""
        audio = {
            "candidate_a": a,
            "candidate_b": b,
            "reference": reference,
            "target_reference": target_reference,
        }
        clips = {column: Clip.of(source, column) for column, source in audio.items() if source is not None}
        texts = {"source_text": source_text, "target_text": target_text, "text_a": text_a, "text_b": text_b}
        languages = {"source_language": source_language, "target_language": target_language}
        [judgment] = self.judge([Pair("", clips, texts_of(texts | languages))])
        if judgment.error:
            raise RowError(judgment.error)
        return judgment


def votes_table(rater: str, rubric: Rubric, judgments: Mapping[str, Judgment]) -> pd.DataFrame:
    """A row for each pair_id and dimension. A pair with an error has blank verdicts."""
    blank: dict[str, Any] = {"verdict": "", "rationale": ""}
    rows = [
        {"pair_id": pair_id, "rater": rater, "dimension": name, "error": judgment.error}
        | (blank if judgment.error else dict(judgment.verdicts[name]))
        for pair_id, judgment in judgments.items()
        for name in rubric.names
    ]
    return pd.DataFrame(
        rows, columns=[*COLUMNS, "p_a", "p_tie", "p_b", "rationale", "undecided", "unfamiliar", "error"]
    )


def in_orders(pairs: Sequence[Pair], both: bool) -> list[Pair]:
    return [*pairs, *(pair.swapped() for pair in pairs if both)]


def judge_orders(judge: Judge, pairs: Sequence[Pair], both: bool) -> list[list[Judgment]]:
    """The judgments as the pairs are given and, with `both`, those with B presented first."""
    judgments = judge.judge_many(in_orders(pairs, both))
    return [judgments[: len(pairs)], *[[item.mirrored() for item in judgments[len(pairs) :]]] * both]


def judge_table(judge: Judge, pairs: Sequence[Pair], both_orders: bool = False) -> pd.DataFrame:
    """With `both_orders`, the verdicts with B presented first follow, as those of a second rater."""
    ids = [pair.pair_id for pair in pairs]
    tables = (
        votes_table(judge.name + suffix, judge.rubric, dict(zip(ids, judgments, strict=True)))
        for suffix, judgments in zip(("", SWAPPED), judge_orders(judge, pairs, both_orders), strict=False)
    )
    return pd.concat(tables, ignore_index=True)
