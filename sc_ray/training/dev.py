"""Judging the dev pairs with the weights as they are now."""

from sc_ray.evaluation.agreement import Agreement, agreement
from sc_ray.judges.judge import Judgment, votes_table
from sc_ray.judges.replies import Replier
from sc_ray.judges.tempering import Temperatures, fit_temperatures
from sc_ray.judges.trained import BATCH_PAIRS, VLLM_BATCH_PAIRS, TrainedCard
from sc_ray.model.ears import Ears
from sc_ray.model.vllm_engine import Host
from sc_ray.runtime.shards import shards_of
from sc_ray.training.group import gathered, share
from sc_ray.training.job import Job
from sc_ray.training.learner import Learner
from sc_ray.training.rollouts import current_engine


def card_on_dev(job: Job, step: int, learner: Learner, ears: Ears, host: Host | None) -> TrainedCard:
    """Every worker judges its share."""
    replier = Replier(learner.thinker, current_engine(learner, host), job.instructions, ears)

    def judged(prose: bool) -> tuple[Agreement, Temperatures]:
        judgments: dict[str, Judgment] = {}
        for pairs in shards_of(share(job.dev_pairs), VLLM_BATCH_PAIRS if host else BATCH_PAIRS):
            judgments.update(
                zip((pair.pair_id for pair in pairs), replier.judge(pairs, prose=prose), strict=True)
            )
        table = votes_table(job.name, job.instructions.rubric, gathered(judgments))
        return agreement(table, job.dev_votes), fit_temperatures(table, job.dev_votes)

    bare = judged(prose=False)
    full = judged(prose=True) if job.instructions.has_prose else bare
    return TrainedCard(
        **dict(job.instructions),
        name=job.name,
        base=job.weights.base,
        step=step,
        dev=full[0],
        temperatures=full[1],
        verdicts_only_dev=bare[0],
        verdicts_only_temperatures=bare[1],
        settings=job.settings.model_dump(mode="json"),
    )
