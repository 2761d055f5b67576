"""Reinforcement learning: the model samples replies to a pair, and moves towards the better rewarded."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from sc_ray.data.tables import Record
from sc_ray.model.forward import Branch, Trunk, reply_logprobs, trees
from sc_ray.runtime.errors import UserError, fault_of
from sc_ray.training.group import means, share
from sc_ray.training.lessons import Lesson
from sc_ray.training.policy import kl_estimates, policy_losses
from sc_ray.training.sampler import Group, Sampler


@dataclass(frozen=True, kw_only=True, eq=False)
class Rewarded(Branch):
    """A group. Its tensors have a value for each reply token."""

    count: int
    advantages: Tensor
    logprobs: dict[str, Tensor]
    """By the engine (`sampled`), the `reference`, and the trainer `before` the step's first update."""
    figures: dict[str, float] = field(default_factory=dict)
    """Of the latest update, as sums over the tokens."""

    @property
    def units(self) -> int:
        return self.count


class Reinforcement:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._learner, self._settings = sampler, sampler.learner, sampler.settings

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        return [fault_of(self._sampler.prompt, lesson) for lesson in lessons]

    def step(self, step: int, lessons: Sequence[Lesson], rate: float) -> Record:
        began = time.perf_counter()
        groups = self._sampler.groups(step, lessons)
        row = _figures(groups) | {"updates": 0, "seconds_generation": time.perf_counter() - began}
        if row["usable_groups"]:
            return row | self.learn(step, groups, rate)
        if not any(sample.has_answer for group in groups for sample, _ in group.scored):
            raise UserError(
                f"At step {step} no reply ends with an Overall verdict, so no reward tells them apart. "
                "Start rl from an SFT judge, raise rl.reply_tokens, or lower rl.learning_rate."
            )
        return row

    def learn(self, step: int, groups: Sequence[Group], rate: float) -> Record:
        settings, began = self._settings, time.perf_counter()
        kept = [group for group in groups if (group.is_usable if settings.resamples else group.scored)]
        branches = list(map(self._branch, share(kept[: settings.batch_size])))
        if settings.kl_weight and branches:
            self._add_reference(branches)
        referenced = time.perf_counter()
        update = self._learner.update(self.loss, branches, rate, settings.updates)
        sums = means([branch.figures | {"tokens": branch.reply_tokens} for branch in branches])
        figures = {name: value / sums["tokens"] for name, value in sums.items() if name != "tokens"}
        if figures["engine_gap"] > settings.max_engine_gap:
            raise UserError(
                f"At step {step} the engine's log-probabilities are {figures['engine_gap']:.3f} from the "
                f"trainer's on average, over rl.max_engine_gap. The replies are no longer the model's own. "
                "Set generation.engine=transformers or raise the limit to resume, or lower rl.learning_rate."
            )
        seconds = {
            "seconds_reference": referenced - began,
            "seconds_update": time.perf_counter() - referenced,
        }
        return update | figures | {"updates": settings.updates} | seconds

    def loss(self, trunk: Trunk, branches: Sequence[Rewarded]) -> Tensor:
        settings, parts = self._settings, []
        for branch, logprobs in zip(branches, self._logprobs(trunk, branches), strict=True):
            before, sampled = (
                branch.logprobs.setdefault("before", logprobs.detach()),
                branch.logprobs["sampled"],
            )
            losses, is_clipped = policy_losses(logprobs, before, sampled, branch.advantages, settings)
            figures = {"engine_gap": (before - sampled).abs(), "clipped_tokens": is_clipped}
            if settings.kl_weight:
                figures["kl"] = kl_estimates(logprobs, branch.logprobs["reference"])
                losses = losses + settings.kl_weight * figures["kl"]
            branch.figures.update({name: values.sum().item() for name, values in figures.items()})
            parts.append(losses @ losses.new_tensor(branch.weights))
        return torch.stack(parts).sum()

    def _branch(self, group: Group) -> Rewarded:
        """DAPO takes the mean over all tokens. GRPO takes it along each reply first."""
        by_token, device = self._settings.algorithm == "dapo", self._learner.thinker.model.device
        replies = [sample.tokens for sample, _ in group.scored]
        along = [(advantage, logprob) for sample, advantage in group.scored for logprob in sample.logprobs]
        advantages, sampled = torch.tensor(along, dtype=torch.float32, device=device).T
        return Rewarded(
            self._sampler.prompt(group.lesson),
            replies,
            [1 if by_token else 1 / len(reply) for reply in replies for _ in reply],
            count=len(along if by_token else replies),
            advantages=advantages,
            logprobs={"sampled": sampled},
        )

    @torch.no_grad()
    def _add_reference(self, branches: Sequence[Rewarded]) -> None:
        """Earlier stages are merged, so the model without its adapter is the one that RL started from."""
        learner = self._learner
        with learner.adapter.disable_adapter():
            trunk = Trunk.grow(learner.thinker, branches[0].prompt.system)
            for tree in trees(branches, learner.tokens_per_forward):
                for branch, logprobs in zip(tree, self._logprobs(trunk, tree), strict=True):
                    branch.logprobs["reference"] = logprobs

    def _logprobs(self, trunk: Trunk, branches: Sequence[Rewarded]) -> Sequence[Tensor]:
        logprobs = reply_logprobs(trunk, branches, self._settings.temperature)
        return logprobs.split([branch.reply_tokens for branch in branches])


def _figures(groups: Sequence[Group]) -> dict[str, float]:
    samples = [sample for group in groups for sample in group.samples]
    return {
        "reward": fmean(sample.reward for sample in samples),
        "sampled_groups": len(groups),
        "usable_groups": sum(group.is_usable for group in groups),
        "reply_tokens": fmean(len(sample.tokens) for sample in samples),
        "unfinished_replies": fmean(not sample.has_ended for sample in samples),
        "unanswered_replies": fmean(not sample.has_answer for sample in samples),
    }
