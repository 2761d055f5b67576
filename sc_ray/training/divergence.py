"""The Jensen-Shannon divergence of a student from its teachers, over the whole vocabulary.

Axes: R reply tokens, K teachers, V the student's vocabulary, W a model's own width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from sc_ray.model.head import through_head

_TINY = 1e-30


@dataclass(frozen=True)
class Head:
    """A teacher's output layer, with its rows in the order of the student's vocabulary."""

    weight_VW: Tensor
    bias_V: Tensor
    """Minus infinity for the tokens that the teacher lacks, else 0."""

    def logits(self, states_RW: Tensor) -> Tensor:
        return torch.addmm(self.bias_V, states_RW, self.weight_VW.T)

    def to(self, device: torch.device) -> "Head":
        return Head(self.weight_VW.to(device), self.bias_V.to(device))


def divergences(
    states_RW: Tensor,
    head_VW: Tensor,
    teachers: Sequence[tuple[Tensor, Head]],
    shares_RK: Tensor,
    blended: bool,
) -> Tensor:
    """At each token, from the teachers' mixture if `blended`, else the mean of those from each teacher.

    A teacher is its hidden states and its head. Each row of `shares_RK` sums to 1.
    """

    def score(rows: slice, logprobs_RV: Tensor) -> tuple[Tensor, Tensor]:
        theirs = [head.logits(states[rows]).softmax(-1, torch.float32) for states, head in teachers]
        shares = shares_RK[rows].T[..., None]
        if blended:
            return _divergence(logprobs_RV, _weighted(theirs, shares))
        values, slopes = zip(*(_divergence(logprobs_RV, target) for target in theirs), strict=True)
        return _weighted(values, shares[..., 0]), _weighted(slopes, shares)

    return through_head(states_RW, head_VW, score)


def _weighted(tensors: Sequence[Tensor], shares: Tensor) -> Tensor:
    """The weighted sum, written over the first tensor."""
    total = tensors[0].mul_(shares[0])
    for tensor, share in zip(tensors[1:], shares[1:], strict=True):
        total.addcmul_(tensor, share)
    return total


def _divergence(logprobs_RV: Tensor, target_RV: Tensor) -> tuple[Tensor, Tensor]:
    """Half of KL(p, m) + KL(q, m), with m midway, and its slope: half of p (log p - log m - KL(p, m))."""
    ours_RV = logprobs_RV.exp()
    middle_RV = ours_RV.lerp(target_RV, 0.5).clamp_(min=_TINY).log_()
    their_gap_R = target_RV.clamp(min=_TINY).log_().sub_(middle_RV).mul_(target_RV).sum(dim=-1)
    terms_RV = torch.sub(logprobs_RV, middle_RV, out=middle_RV).mul_(ours_RV)
    our_gap_R = terms_RV.sum(dim=-1)
    return (our_gap_R + their_gap_R) / 2, terms_RV.addcmul_(ours_RV, our_gap_R[:, None], value=-1).mul_(0.5)
