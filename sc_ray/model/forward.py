"""The forward over a tree of system prompt, pairs and replies, in which shared tokens run once.

Axes: T tokens of the packed row, R reply tokens, W model width.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from sc_ray.model.attention import Layout, Stem, Tree
from sc_ray.model.head import token_logprobs
from sc_ray.model.prompts import Prompt
from sc_ray.model.thinker import Thinker


@dataclass(frozen=True)
class Branch:
    """A pair and any number of replies to it."""

    prompt: Prompt
    replies: Sequence[list[int]] = ()
    weights: Sequence[float] = ()
    """Each reply token's in the loss, for all replies in order."""

    @property
    def reply_tokens(self) -> int:
        return sum(map(len, self.replies))

    @property
    def units(self) -> int:
        """What it adds to the count by which a step's summed loss is divided."""
        return self.reply_tokens


AnyBranch = TypeVar("AnyBranch", bound=Branch)


@dataclass(frozen=True)
class Trunk:
    """A thinker that has read the system prompt. Any number of forwards can branch from it."""

    thinker: Thinker
    system: list[int]
    stem: Stem

    @classmethod
    def grow(cls, thinker: Thinker, system: list[int]) -> "Trunk":
        stem, embeddings = Stem(len(system)), thinker.model.get_input_embeddings()(thinker.tensor([system]))
        thinker.hidden_states(embeddings, torch.arange(len(system))[None], stem)
        return cls(thinker, system, stem)

    def cut(self) -> "Trunk":
        """A copy at which the branches' backward passes stop. Their gradients add up there, in float32."""
        layers = {
            layer: [part.detach().float().requires_grad_(part.requires_grad) for part in parts]
            for layer, parts in self.stem.layers.items()
        }
        return Trunk(self.thinker, self.system, Stem(self.stem.tokens, layers))

    def rejoin(self, cut: "Trunk") -> Tensor:
        """A zero whose backward pass takes the gradients at the `cut` on through the system prompt."""
        total = torch.zeros((), device=self.thinker.model.device)
        for layer, parts in self.stem.layers.items():
            for part, copy in zip(parts, cut.stem.layers[layer], strict=True):
                if copy.grad is not None:
                    total = total + (part * copy.grad).sum()
        return total - total.detach()


@dataclass(frozen=True)
class Packed:
    tree: Tree
    embeddings_TW: Tensor
    prompt_ends: list[int]
    """Where each prompt's last token is in the row."""
    predictors_R: list[int]
    """Where the token before each reply token is in the row."""

    def run(self, thinker: Thinker, layout: Layout) -> Tensor:
        return thinker.hidden_states(self.embeddings_TW[None], self.tree.positions()[None], layout)[0]


def trees(branches: Sequence[AnyBranch], tokens: int) -> Iterator[list[AnyBranch]]:
    """The branches in order, as many at a time as fit in `tokens`, and at least one."""
    tree: list[AnyBranch] = []
    used = 0
    for branch in branches:
        size = len(branch.prompt.ids) + branch.reply_tokens
        if tree and used + size > tokens:
            yield tree
            tree, used = [], 0
        tree.append(branch)
        used += size
    if tree:
        yield tree


def pack(trunk: Trunk, branches: Sequence[Branch]) -> Packed:
    if any(branch.prompt.system != trunk.system for branch in branches):
        raise ValueError("Branches of one tree must have the same system prompt.")
    thinker = trunk.thinker
    ids: list[int] = []
    lengths: list[int] = []
    paths, audio_at, prompt_ends, predictors = [], [], [], []

    def add(tokens: list[int], ancestors: list[int]) -> None:
        paths.append([*ancestors, len(lengths)])
        lengths.append(len(tokens))
        ids.extend(tokens)

    for branch in branches:
        audio_at += branch.prompt.audio_places(thinker, len(ids))
        add(branch.prompt.ids, [])
        path = paths[-1]
        prompt_ends.append(len(ids) - 1)
        for reply in branch.replies:
            inputs = reply[:-1]  # Nothing is predicted from the last token.
            predictors += [prompt_ends[-1], *range(len(ids), len(ids) + len(inputs))]
            if inputs:
                add(inputs, path)

    audio = torch.cat([branch.prompt.audio_embeddings(thinker) for branch in branches])
    embeddings = thinker.model.get_input_embeddings()(thinker.tensor(ids))
    embeddings = embeddings.index_copy(0, thinker.tensor(audio_at), audio)
    return Packed(Tree(trunk.stem, lengths, paths), embeddings, prompt_ends, predictors)


def reply_states(trunk: Trunk, branches: Sequence[Branch]) -> Tensor:
    """The hidden state that predicts each reply token, for all replies in order."""
    packed = pack(trunk, branches)
    return packed.run(trunk.thinker, packed.tree)[trunk.thinker.tensor(packed.predictors_R)]


def reply_logprobs(trunk: Trunk, branches: Sequence[Branch], temperature: float = 1) -> Tensor:
    """The log-probability of each reply token, for all replies in order."""
    tokens_R = trunk.thinker.tensor([token for item in branches for reply in item.replies for token in reply])
    states_RW = reply_states(trunk, branches) / temperature
    return token_logprobs(states_RW, trunk.thinker.model.lm_head.weight, tokens_R)
