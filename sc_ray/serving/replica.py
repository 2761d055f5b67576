"""One loaded judge, answering requests."""

import logging
from dataclasses import dataclass

from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.hosted.asker import is_providers
from sc_ray.judges.judge import Judge, Judgment
from sc_ray.judges.scoring import Scorecard
from sc_ray.judges.trained import TrainedJudge
from sc_ray.runtime.errors import UserError
from sc_ray.serving.batcher import Batcher

_MOST_CRASHES_IN_A_ROW = 5


@dataclass(frozen=True)
class Answer:
    status: int
    result: Judgment | Scorecard | str
    """Or the cause of a status other than 200."""
    version: str = ""
    batch: int = 0
    """How many requests were judged together."""


class Replica:
    def __init__(self, judge: Judge, batch: int, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        judge.warm_up()
        self._judge, self._profile = judge, judge.profile
        self._quick = judge.verdicts_only() if isinstance(judge, TrainedJudge) else judge
        self._batcher, self._crashes = Batcher(batch), 0

    async def answer(self, row: Pair | Item, verdicts_only: bool) -> Answer:
        if isinstance(row, Pair) and not self._profile.rubric:
            return Answer(422, "This judge scores single recordings. Use /v1/score, or another ?judge.")
        if isinstance(row, Item) and not self._profile.scales:
            return Answer(422, "This judge compares pairs. Use /v1/compare, or another ?judge.")
        judge = self._quick if verdicts_only else self._judge
        try:
            result, batch = await self._batcher.run(
                judge.judge if isinstance(row, Pair) else judge.score_items, row
            )
        except UserError as error:  # A hosted judge's key or quota.
            return Answer(502, str(error))
        except Exception as error:
            self._crashes += 1
            logging.getLogger("ray.serve").exception("The judge failed on a request.")
            return Answer(500, f"The judge failed on this request with {type(error).__name__}. See its log.")
        if result.error:
            return Answer(502 if is_providers(result.error) else 422, result.error)
        self._crashes = 0
        return Answer(200, result.without_prose() if verdicts_only else result, self._profile.version, batch)

    async def version(self) -> str:
        return self._profile.version

    async def check_health(self) -> None:
        """Serve replaces a replica for which this raises. After a CUDA error, say, nothing succeeds."""
        if self._crashes >= _MOST_CRASHES_IN_A_ROW:
            raise RuntimeError(f"The judge failed on {self._crashes} requests in a row.")
