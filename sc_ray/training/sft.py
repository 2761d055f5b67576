"""Supervised fine-tuning: the replies are the labels, and the loss is their negative log-likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from sc_ray.data.tables import Record
from sc_ray.model.forward import Branch, Trunk, reply_logprobs
from sc_ray.model.prompts import Prompter
from sc_ray.runtime.errors import fault_of
from sc_ray.training.group import share
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import SftSettings

if TYPE_CHECKING:
    from sc_ray.training.learner import Learner


@dataclass(frozen=True)
class Supervision:
    learner: "Learner"
    prompter: Prompter
    settings: SftSettings

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        return [fault_of(labelled_branch, self.prompter, lesson, self.settings) for lesson in lessons]

    def step(self, step: int, lessons: Sequence[Lesson], rate: float) -> Record:
        branches = [labelled_branch(self.prompter, lesson, self.settings) for lesson in share(lessons)]
        return self.learner.update(sft_loss, branches, rate)


def labelled_branch(prompter: Prompter, lesson: Lesson, settings: SftSettings) -> Branch:
    replies = list(map(prompter.reply, lesson.replies))
    prompt = prompter.prompt(lesson.pair, max(map(len, replies)))
    weights = [
        weight * (settings.digit_weight if token in prompter.digits else 1)
        for reply, weight in zip(replies, lesson.replies.values(), strict=True)
        for token in reply
    ]
    return Branch(prompt, replies, weights)


def sft_loss(trunk: Trunk, branches: Sequence[Branch]) -> torch.Tensor:
    logprobs = reply_logprobs(trunk, branches)
    return -logprobs @ logprobs.new_tensor([weight for branch in branches for weight in branch.weights])
