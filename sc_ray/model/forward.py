"""One forward over the tree of system prompt, pairs and replies, in which shared tokens run once.

Axes: T tokens of the packed row, R reply tokens, W model width, V vocabulary.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sc_ray.model.attention import Tree
from sc_ray.model.prompts import Prompt
from sc_ray.model.thinker import Thinker

_LOGITS_AT_ONCE = 2**24


@dataclass(frozen=True)
class Branch:
    """A pair and any number of replies to it."""

    prompt: Prompt
    replies: Sequence[list[int]] = ()

    @property
    def reply_tokens(self) -> int:
        return sum(map(len, self.replies))


@dataclass(frozen=True)
class Packed:
    tree: Tree
    embeddings_TW: Tensor
    prompt_ends: list[int]
    """Where each prompt's last token is in the row."""
    predictors_R: list[int]
    """Where the token before each reply token is in the row."""


def pack(thinker: Thinker, branches: Sequence[Branch]) -> Packed:
    system = branches[0].prompt.system
    if any(branch.prompt.system != system for branch in branches):
        raise ValueError("Branches of one tree must have the same system prompt.")
    ids, lengths, paths = list(system), [len(system)], [[0]]
    audio_at, prompt_ends, predictors = [], [], []

    def add(tokens: list[int], ancestors: list[int]) -> None:
        paths.append([*ancestors, len(lengths)])
        lengths.append(len(tokens))
        ids.extend(tokens)

    placeholder = thinker.model.config.audio_token_id
    for branch in branches:
        # Found in the prompt alone, since a sampled reply may hold the placeholder's id too.
        audio_at += [at for at, token in enumerate(branch.prompt.ids, len(ids)) if token == placeholder]
        add(branch.prompt.ids, [0])
        path = paths[-1]
        prompt_ends.append(len(ids) - 1)
        for reply in branch.replies:
            inputs = reply[:-1]  # Nothing is predicted from the last token.
            predictors += [prompt_ends[-1], *range(len(ids), len(ids) + len(inputs))]
            if inputs:
                add(inputs, path)

    model = thinker.model
    audio = model.audio_tower.proj(torch.cat([branch.prompt.audio for branch in branches]).to(model.device))
    embeddings = model.get_input_embeddings()(thinker.tensor(ids)).index_copy(
        0, thinker.tensor(audio_at), audio
    )
    return Packed(Tree(lengths, paths), embeddings, prompt_ends, predictors)


def reply_states(thinker: Thinker, branches: Sequence[Branch]) -> Tensor:
    """The hidden state that predicts each reply token, for all replies in order."""
    packed = pack(thinker, branches)
    states_TW = thinker.hidden_states(packed.embeddings_TW[None], packed.tree.positions()[None], packed.tree)[
        0
    ]
    return states_TW[thinker.tensor(packed.predictors_R)]


def reply_logprobs(thinker: Thinker, branches: Sequence[Branch]) -> Tensor:
    """The log-probability of each reply token, for all replies in order."""
    tokens_R = thinker.tensor([token for branch in branches for reply in branch.replies for token in reply])
    return _Logprobs.apply(reply_states(thinker, branches), thinker.model.lm_head.weight, tokens_R)


class _Logprobs(torch.autograd.Function):
    """Works through the frozen head in chunks, keeping only each token's gradient and never its logits."""

    @staticmethod
    def forward(context: Any, states_RW: Tensor, head_VW: Tensor, tokens_R: Tensor) -> Tensor:
        rows = max(1, _LOGITS_AT_ONCE // len(head_VW))
        logprobs, slopes = [], []
        for states, tokens in zip(states_RW.split(rows), tokens_R.split(rows), strict=True):
            logprobs_RV = (states @ head_VW.T).log_softmax(dim=-1, dtype=torch.float32)
            logprobs.append(logprobs_RV.gather(1, tokens[:, None])[:, 0])
            if context.needs_input_grad[0]:
                excess_RV = logprobs_RV.exp_()
                excess_RV[torch.arange(len(tokens)), tokens] -= 1
                slopes.append(-(excess_RV.to(head_VW.dtype) @ head_VW))
        context.save_for_backward(*slopes)
        return torch.cat(logprobs)

    @staticmethod
    def backward(context: Any, gradient_R: Tensor) -> tuple[Tensor, None, None]:
        slopes_RW = torch.cat(context.saved_tensors)
        return (gradient_R[:, None] * slopes_RW).to(slopes_RW.dtype), None, None
