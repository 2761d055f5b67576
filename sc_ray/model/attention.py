"""Attention for sequences that share their beginnings, through transformers' `AttentionInterface`.

The stock layers run unchanged. A layout, passed to the model's forward, says which keys each token sees.
Axes: B batch, H query heads, K key heads, T tokens, D head width.
"""

from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

IMPLEMENTATION = "sc_ray_layout"
_BLOCK_QUERIES = 128


class Layout(Protocol):
    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor: ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value).transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)


@dataclass(frozen=True)
class Stem:
    """The system prompt's keys and values, by layer. As a layout, it runs that prompt and keeps them."""

    tokens: int
    layers: dict[int, list[Tensor]] = field(default_factory=dict)

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        self.layers.setdefault(layer, [key_BKTD, value_BKTD])  # Gradient checkpointing runs a layer again.
        return _causal(query_BHTD, key_BKTD, value_BKTD)


@dataclass(frozen=True)
class Tree:
    """Segments laid end to end in one row. Each sees the stem, its ancestors, and itself causally."""

    stem: Stem
    lengths: list[int]
    paths: list[list[int]]
    """For each segment, the segments from the stem down to itself."""

    def positions(self) -> Tensor:
        """Each token's position in its own sequence, as if that were run alone."""
        ends = [self.stem.tokens + sum(self.lengths[segment] for segment in path) for path in self.paths]
        return torch.cat([torch.arange(end - n, end) for end, n in zip(ends, self.lengths, strict=True)])

    def _along_paths(self, stem_BKTD: Tensor, tensor_BKTD: Tensor) -> list[Tensor]:
        root, parts = stem_BKTD.to(tensor_BKTD.dtype), tensor_BKTD.split(self.lengths, dim=2)
        return [torch.cat([root, *(parts[segment] for segment in path)], dim=2) for path in self.paths]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        keys, values = map(self._along_paths, self.stem.layers[layer], (key_BKTD, value_BKTD))
        return torch.cat(list(map(_causal, query_BHTD.split(self.lengths, dim=2), keys, values)), dim=2)


def _causal(query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
    """The queries belong to the last of the keys."""
    return (_blocked if query_BHTD.device.type == "cpu" else _fused)(query_BHTD, key_BKTD, value_BKTD)


def _fused(query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
    group = query_BHTD.shape[1] // key_BKTD.shape[1]
    key, value = (item.repeat_interleave(group, dim=1) for item in (key_BKTD, value_BKTD))
    mask = causal_lower_right(query_BHTD.shape[2], key.shape[2])
    return scaled_dot_product_attention(query_BHTD, key, value, mask)


def _blocked(query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
    """On a CPU, plain products are twice as fast as the fused kernel, even when done again in backward."""
    seen, outputs = key_BKTD.shape[2] - query_BHTD.shape[2], []
    for block_HTD in query_BHTD[0].split(_BLOCK_QUERIES, dim=1):
        seen += block_HTD.shape[1]
        keys_KTD, values_KTD = key_BKTD[0, :, :seen], value_BKTD[0, :, :seen]
        shift = block_HTD.new_zeros(())
        if block_HTD.dtype == torch.bfloat16:
            # Qwen's scores are too large for it. Less each row's top one, those that matter round well.
            shift = -_scores(block_HTD.detach(), keys_KTD.detach(), shift).amax(dim=-1, keepdim=True)
        inputs = block_HTD, keys_KTD, values_KTD, shift
        outputs.append(checkpoint(_plain, *inputs, use_reentrant=False, preserve_rng_state=False))
    return torch.cat(outputs, dim=1)[None]


def _plain(query_HTD: Tensor, key_KTD: Tensor, value_KTD: Tensor, shift: Tensor) -> Tensor:
    return (_scores(query_HTD, key_KTD, shift).softmax(dim=-1) @ value_KTD).reshape(query_HTD.shape)


def _scores(query_HTD: Tensor, key_KTD: Tensor, shift: Tensor) -> Tensor:
    _, queries, width = query_HTD.shape
    scores = shift.baddbmm(query_HTD.reshape(len(key_KTD), -1, width), key_KTD.mT, alpha=width**-0.5)
    # Masked in place and unseen by autograd, which would copy. Softmax gives those scores no gradient.
    newest = scores.detach().unflatten(1, (-1, queries))[..., -queries:]
    newest += scores.new_full((queries, queries), -torch.inf).triu(1)
    return scores
