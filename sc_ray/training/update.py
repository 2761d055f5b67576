"""One update's gradients, for any loss that is a sum over reply tokens."""

from collections.abc import Callable, Iterator, Sequence

import torch
import torch.distributed as dist

from sc_ray.model.forward import Branch
from sc_ray.model.thinker import Thinker
from sc_ray.training.zero import Zero2

Loss = Callable[[Thinker, Sequence[Branch]], torch.Tensor]


def backward(
    thinker: Thinker, optimizer: Zero2, loss: Loss, branches: Sequence[Branch], tokens_per_forward: int
) -> float:
    """Leave the gradient of the mean loss per reply token, over all workers' branches. Returns that loss.

    Dividing once, by everyone's tokens, keeps the split across workers and forwards out of the result.
    """
    tokens = thinker.tensor(sum(branch.reply_tokens for branch in branches))
    dist.all_reduce(tokens)

    def losses() -> Iterator[torch.Tensor]:
        for tree in _trees(branches, tokens_per_forward):
            yield loss(thinker, tree) / tokens
        if not branches:  # A worker left without pairs must still take part in the reduction.
            yield sum(0 * weight.sum() for weight in thinker.model.parameters() if weight.requires_grad)  # type: ignore[misc]

    return optimizer.backward(losses())


def _trees(branches: Sequence[Branch], budget: int) -> Iterator[list[Branch]]:
    tree: list[Branch] = []
    used = 0
    for branch in branches:
        size = len(branch.prompt.ids) + branch.reply_tokens
        if tree and len(branch.prompt.system) + used + size > budget:
            yield tree
            tree, used = [], 0
        tree.append(branch)
        used += size
    if tree:
        yield tree
