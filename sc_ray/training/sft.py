"""Supervised fine-tuning: the replies are the labels, and the loss is their negative log-likelihood."""

from collections.abc import Sequence

import torch

from sc_ray.model.forward import Branch, Trunk, reply_logprobs
from sc_ray.model.prompts import Prompter
from sc_ray.runtime.errors import RowError
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import SftSettings


def labelled_branch(prompter: Prompter, lesson: Lesson, settings: SftSettings) -> Branch:
    replies = list(map(prompter.reply, lesson.replies))
    longest = max(map(len, replies))
    prompt = prompter.prompt(lesson.pair, longest)
    if settings.max_tokens and len(prompt) + longest > settings.max_tokens:
        raise RowError(f"The pair and its reply take {len(prompt) + longest} tokens, over sft.max_tokens.")
    weights = [
        weight * (settings.digit_weight if token in prompter.digits else 1)
        for reply, weight in zip(replies, lesson.replies.values(), strict=True)
        for token in reply
    ]
    return Branch(prompt, replies, weights)


def sft_loss(trunk: Trunk, branches: Sequence[Branch]) -> torch.Tensor:
    logprobs = reply_logprobs(trunk, branches)
    return -logprobs @ logprobs.new_tensor([weight for branch in branches for weight in branch.weights])
