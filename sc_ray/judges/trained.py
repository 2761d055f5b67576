"""The trained judge: a base model and its adapters. Its weights load when it first judges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from sc_ray.data.pairs import Pair
from sc_ray.evaluation.agreement import Agreement
from sc_ray.judges.instructions import Instructions
from sc_ray.judges.judge import Judge, Judgment, Sampling
from sc_ray.judges.profile import Profile, version_of
from sc_ray.judges.tempering import Temperatures, tempered
from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.shards import shards_of, with_progress
from sc_ray.runtime.store import digest

if TYPE_CHECKING:
    from sc_ray.judges.replies import Replier

BATCH_PAIRS = 32
VLLM_BATCH_PAIRS = 128
# Fewer pairs than this are done before an embedded Ray, or vLLM, would have paid for its start.
_WORTH_RAY_PAIRS = 200


class TrainedCard(Instructions):
    kind: str = "trained"
    name: str
    base: str
    step: int
    dev: Agreement
    temperatures: Temperatures = {}
    verdicts_only_dev: Agreement | None = None
    verdicts_only_temperatures: Temperatures = {}
    settings: dict[str, object]


@dataclass(eq=False)
class TrainedJudge(Judge):
    card: TrainedCard
    weights: Weights = field(repr=False)
    generation: GenerationSettings
    sampling: Sampling | None = None
    prose: bool = True

    def __post_init__(self) -> None:
        self.name, self.rubric = self.card.name, self.card.rubric
        self._replier: Replier | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_replier": None}  # A copy loads the model where it runs.

    def sampled(self, sampling: Sampling) -> "TrainedJudge":
        return replace(self, sampling=sampling)

    def verdicts_only(self) -> "TrainedJudge":
        quick = replace(self, prose=False)
        quick._replier = self._replier
        return quick

    @property
    def profile(self) -> Profile:
        card = self.card
        return Profile(
            name=self.name,
            kind=card.kind,
            version=version_of(card, [list(map(digest, each.values())) for each in self.weights.adapters]),
            rubric=self.rubric,
            dev=card.dev if self.prose else card.verdicts_only_dev or card.dev,
            verdicts_only_dev=card.verdicts_only_dev,
        )

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        judgments = self._load(for_long=False).judge(pairs, self.sampling, self.prose)
        if self.sampling:  # Its probabilities are shares of replies.
            return judgments
        temperatures = self.card.temperatures if self.prose else self.card.verdicts_only_temperatures
        return [tempered(judgment, temperatures) for judgment in judgments]

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        is_large = has_cluster() or len(pairs) >= _WORTH_RAY_PAIRS
        on_vllm = self.generation.uses_vllm(when_auto=is_large)
        shards = shards_of(pairs, VLLM_BATCH_PAIRS if on_vllm else BATCH_PAIRS)
        on_ray = is_large or on_vllm
        here = self if self._replier else replace(self)  # A model loaded for one table goes with it.
        build = partial(_worker, self) if on_ray else lambda: here.judge
        results = dict(with_progress("Judging pairs", build, shards, on_ray, wants_gpu=True))
        return [judgment for position in range(len(shards)) for judgment in results[position]]

    def warm_up(self) -> None:
        self._load(for_long=True)

    def _load(self, for_long: bool) -> "Replier":
        from sc_ray.judges.replies import Replier

        self._replier = self._replier or Replier.load(self.weights, self.card, self.generation, for_long)
        return self._replier


def _worker(judge: TrainedJudge) -> Callable[[Sequence[Pair]], list[Judgment]]:
    judge.warm_up()
    return judge.judge
