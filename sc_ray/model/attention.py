"""Attention for sequences that share their beginnings, through transformers' `AttentionInterface`.

The stock layers run unchanged. A layout, passed to the model's forward, says which keys each token sees.
Axes: B batch, H query heads, K key heads, T tokens, D head width.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "sc_ray_layout"
_CACHE_GROWTH = 24
# On a CPU, plain bfloat16 products are over twice as fast as the fused kernel, but they keep every score.
_PLAIN_SCORES = 2**19


class Layout(Protocol):
    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor: ...


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, layout: Layout, **_: Any
) -> tuple[Tensor, None]:
    return layout.attend(module.layer_idx, query, key, value).transpose(1, 2), None


AttentionInterface.register(IMPLEMENTATION, _attention)


@dataclass(frozen=True)
class Tree:
    """Segments laid end to end in one row. Each sees its ancestors, and itself causally."""

    lengths: list[int]
    paths: list[list[int]]
    """For each segment, the segments from the root down to itself."""

    def positions(self) -> Tensor:
        """Each token's position in its own sequence, as if that were run alone."""
        ends = [sum(self.lengths[segment] for segment in path) for path in self.paths]
        return torch.cat([torch.arange(end - n, end) for end, n in zip(ends, self.lengths, strict=True)])

    def _along_paths(self, tensor_BKTD: Tensor) -> list[Tensor]:
        parts = tensor_BKTD.split(self.lengths, dim=2)
        return [torch.cat([parts[segment] for segment in path], dim=2) for path in self.paths]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        keys, values = self._along_paths(key_BKTD), self._along_paths(value_BKTD)
        return torch.cat(list(map(_causal, query_BHTD.split(self.lengths, dim=2), keys, values)), dim=2)


def _causal(query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
    """The queries belong to the last of the keys."""
    _, heads, queries, width = query_BHTD.shape
    _, key_heads, keys, _ = key_BKTD.shape
    if query_BHTD.device.type == "cpu" and queries * keys <= _PLAIN_SCORES:
        future = query_BHTD.new_full((queries, keys), -torch.inf).triu(keys - queries + 1)
        grouped = query_BHTD.reshape(key_heads, -1, width)
        scores = future.repeat(heads // key_heads, 1).baddbmm(grouped, key_BKTD[0].mT, alpha=width**-0.5)
        return (scores.softmax(dim=-1) @ value_BKTD[0]).reshape(query_BHTD.shape)
    key, value = (item.repeat_interleave(heads // key_heads, dim=1) for item in (key_BKTD, value_BKTD))
    return scaled_dot_product_attention(query_BHTD, key, value, causal_lower_right(queries, keys))


class Cache:
    """Keys and values of a batch of sequences that each grow by one token a step.

    Those of the system prompt are held once, since reading the cache is most of a step's work.
    """

    def __init__(self, shared_tokens: int, lengths_B: Tensor) -> None:
        self._shared_tokens = shared_tokens
        self.lengths_B = lengths_B
        """Without the shared tokens."""
        self.shared: list[list[Tensor]] = []
        self.layers: list[list[Tensor]] = []

    def advance(self) -> Tensor:
        """Make room for one more token in each row, and return its position."""
        self.lengths_B = self.lengths_B + 1
        if self.lengths_B.max() > self.layers[0][0].shape[2]:
            for tensors in self.layers:
                tensors[:] = [pad(tensor, (0, 0, 0, _CACHE_GROWTH)) for tensor in tensors]
        self._rows_B = torch.arange(len(self.lengths_B), device=self.lengths_B.device)
        slots = torch.arange(self.layers[0][0].shape[2], device=self.lengths_B.device)
        self._unused = slots >= self.lengths_B[:, None]
        return self._shared_tokens + self.lengths_B[:, None] - 1

    def keep(self, rows: list[int]) -> None:
        self.lengths_B = self.lengths_B[rows]
        for tensors in self.layers:
            tensors[:] = [tensor[rows] for tensor in tensors]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        for stored, new in zip(self.layers[layer], (key_BKTD, value_BKTD), strict=True):
            stored[self._rows_B, :, self.lengths_B - 1] = new[:, :, 0]
        keys, values = self.layers[layer]
        shared_keys, shared_values = self.shared[layer]
        # Query heads that share a key head stand in for its tokens, so that the cache is not repeated.
        width = query_BHTD.shape[-1]
        grouped = query_BHTD.reshape(*key_BKTD.shape[:2], -1, width) * width**-0.5
        own = (grouped @ keys.mT).masked_fill(self._unused[:, None, None], -torch.inf)
        weights = torch.cat([torch.einsum("bkgd,ktd->bkgt", grouped, shared_keys), own], dim=-1).softmax(
            dim=-1
        )
        on_shared, on_own = weights.split([self._shared_tokens, keys.shape[2]], dim=-1)
        output = torch.einsum("bkgt,ktd->bkgd", on_shared, shared_values) + on_own @ values
        return output.reshape(query_BHTD.shape)


@dataclass(frozen=True)
class Prefill:
    """Runs a tree of a root and its children, and fills a cache with one row for each child."""

    tree: Tree
    cache: Cache

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        room = max(self.tree.lengths[1:]) + _CACHE_GROWTH
        parts = [tensor[0].split(self.tree.lengths, dim=1) for tensor in (key_BKTD, value_BKTD)]
        self.cache.shared.append([root.clone() for root, *_ in parts])
        self.cache.layers.append(
            [torch.stack([pad(row, (0, 0, 0, room - row.shape[1])) for row in rows]) for _, *rows in parts]
        )
        return self.tree.attend(layer, query_BHTD, key_BKTD, value_BKTD)
