"""Supervised fine-tuning: the replies are the labels, and the loss is their negative log-likelihood."""

from collections.abc import Sequence

import torch

from sc_ray.model.forward import Branch, Trunk, reply_logprobs
from sc_ray.model.prompts import Prompter
from sc_ray.runtime.errors import RowError
from sc_ray.training.lessons import Lesson


def labelled_branch(prompter: Prompter, lesson: Lesson, max_tokens: int | None = None) -> Branch:
    replies = list(map(prompter.reply, lesson.replies))
    longest = max(map(len, replies))
    prompt = prompter.prompt(lesson.pair, longest)
    if max_tokens and len(prompt) + longest > max_tokens:
        raise RowError(f"The pair and its reply take {len(prompt) + longest} tokens, over sft.max_tokens.")
    return Branch(prompt, replies, list(lesson.replies.values()))


def sft_loss(trunk: Trunk, branches: Sequence[Branch]) -> torch.Tensor:
    logprobs = reply_logprobs(trunk, branches)
    weights = [
        weight
        for item in branches
        for reply, weight in zip(item.replies, item.weights, strict=True)
        for _ in reply
    ]
    return -logprobs @ logprobs.new_tensor(weights)
