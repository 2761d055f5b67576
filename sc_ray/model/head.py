"""A value for each token from the frozen output head, in chunks, so that its logits are never kept.

Axes: R reply tokens, W model width, V vocabulary.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Score = Callable[[slice, Tensor], tuple[Tensor, Tensor]]
"""From some rows' log-probabilities, which it may overwrite, to their values and slopes in the logits."""
_LOGITS_AT_ONCE = 2**24


def through_head(states_RW: Tensor, head_VW: Tensor, score: Score) -> Tensor:
    return _ThroughHead.apply(states_RW, head_VW, score)


def token_logprobs(states_RW: Tensor, head_VW: Tensor, tokens_R: Tensor) -> Tensor:
    def score(rows: slice, logprobs_RV: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens_R[rows]
        values_R = logprobs_RV.gather(1, tokens[:, None])[:, 0]
        slopes_RV = logprobs_RV.exp_().neg_()
        slopes_RV[torch.arange(len(tokens)), tokens] += 1
        return values_R, slopes_RV

    return through_head(states_RW, head_VW, score)


class _ThroughHead(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states_RW: Tensor, head_VW: Tensor, score: Score) -> Tensor:
        size = max(1, _LOGITS_AT_ONCE // len(head_VW))
        values, slopes = [], []
        for start in range(0, len(states_RW), size):
            rows = slice(start, start + size)
            values_R, slopes_RV = score(rows, (states_RW[rows] @ head_VW.T).log_softmax(-1, torch.float32))
            values.append(values_R)
            if context.needs_input_grad[0]:
                slopes.append(slopes_RV.to(head_VW.dtype) @ head_VW)
        context.save_for_backward(*slopes)
        return torch.cat(values)

    @staticmethod
    def backward(context: Any, gradient_R: Tensor) -> tuple[Tensor, None, None]:
        slopes_RW = torch.cat(context.saved_tensors)
        return (gradient_R[:, None] * slopes_RW).to(slopes_RW.dtype), None, None
