"""Supervised fine-tuning: the replies are the labels, and the loss is their negative log-likelihood."""

from collections.abc import Sequence

import torch

from sc_ray.judges.labels import Example
from sc_ray.model.forward import Branch, reply_logprobs
from sc_ray.model.prompts import Prompter
from sc_ray.model.thinker import Thinker
from sc_ray.rubric.reply import write_reply
from sc_ray.rubric.rubric import Rubric


def labelled_branch(prompter: Prompter, rubric: Rubric, example: Example) -> Branch:
    reply = prompter.reply(write_reply(rubric, example.reply))
    return Branch(prompter.prompt(example.pair, len(reply)), [reply])


def sft_loss(thinker: Thinker, branches: Sequence[Branch]) -> torch.Tensor:
    return -reply_logprobs(thinker, branches).sum()
