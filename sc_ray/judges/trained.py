"""The trained judge: a base model and an adapter. Its weights load when it first judges."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pydantic import BaseModel

from sc_ray.data.pairs import Pair
from sc_ray.evaluation.agreement import Agreement
from sc_ray.judges.judge import Judge, Judgment, Sampling
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.progress import progress
from sc_ray.runtime.shards import map_shards, shards_of
from sc_ray.runtime.weights import default_device

if TYPE_CHECKING:
    from sc_ray.judges.replies import Replier

BATCH_PAIRS = 32
# Fewer pairs than this are done before an embedded Ray would have paid for its start.
_WORTH_RAY_PAIRS = 200


class Instructions(BaseModel):
    """What the model was trained to read and write."""

    rubric: Rubric
    system_prompt: str
    evidence_characters: int
    """The longest evidence in its labels. The grammar allows no more, so every reply ends."""


class TrainedCard(Instructions):
    kind: str = "trained"
    name: str
    base: str
    step: int
    dev: Agreement
    settings: dict[str, object]


class TrainedJudge(Judge):
    def __init__(
        self, card: TrainedCard, adapter: Mapping[str, bytes], sampling: Sampling | None = None
    ) -> None:
        self.name, self.rubric = card.name, card.rubric
        self.card, self._adapter, self._sampling = card, adapter, sampling

    def sampled(self, sampling: Sampling) -> "TrainedJudge":
        return TrainedJudge(self.card, self._adapter, sampling)

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return self._replier.judge(pairs, self._sampling)

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        shards = shards_of(pairs, BATCH_PAIRS)
        if has_cluster() or len(pairs) >= _WORTH_RAY_PAIRS:
            done = map_shards(
                partial(_worker, self.card, self._adapter, self._sampling), shards, wants_gpu=True
            )
        else:
            done = enumerate(map(self.judge, shards))
        results = {}
        with progress("Judging pairs", len(pairs)) as advance:
            for position, judgments in done:
                results[position] = judgments
                advance(len(judgments))
        return [judgment for position in range(len(shards)) for judgment in results[position]]

    def warm_up(self) -> None:
        self.judge([])

    @cached_property
    def _replier(self) -> "Replier":
        import torch

        from sc_ray.judges.replies import Replier
        from sc_ray.model.adapter import merge_adapter
        from sc_ray.model.thinker import load_thinker

        device = default_device()
        # In bfloat16 a close verdict can turn on which other pairs share the batch.
        thinker = load_thinker(
            self.card.base, torch.float32 if device.type == "cpu" else torch.bfloat16, device
        )
        merge_adapter(thinker, self._adapter)
        return Replier(thinker, self.card)


def _worker(
    card: TrainedCard, adapter: Mapping[str, bytes], sampling: Sampling | None
) -> Callable[[Sequence[Pair]], list[Judgment]]:
    return TrainedJudge(card, adapter, sampling).judge
