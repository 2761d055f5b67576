"""Attention for sequences that share their beginnings, through transformers' `AttentionInterface`.

The stock layers run unchanged. A layout, passed to the model's forward, says which keys each token sees.
Axes: B batch, H query heads, K key heads, T tokens, D head width.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "sc_ray_layout"
_CACHE_GROWTH = 128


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

    def along_paths(self, tensor_BKTD: Tensor, segments: Sequence[int]) -> list[Tensor]:
        parts = tensor_BKTD.split(self.lengths, dim=2)
        return [torch.cat([parts[step] for step in self.paths[segment]], dim=2) for segment in segments]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        repeats = query_BHTD.shape[1] // key_BKTD.shape[1]
        keys, values = (
            self.along_paths(tensor.repeat_interleave(repeats, dim=1), range(len(self.lengths)))
            for tensor in (key_BKTD, value_BKTD)
        )
        outputs = [
            scaled_dot_product_attention(query, key, value, causal_lower_right(query.shape[2], key.shape[2]))
            for query, key, value in zip(query_BHTD.split(self.lengths, dim=2), keys, values, strict=True)
        ]
        return torch.cat(outputs, dim=2)


class Cache:
    """Keys and values of a batch of sequences that each grow by one token a step."""

    def __init__(self, lengths_B: Tensor) -> None:
        self.lengths_B = lengths_B
        self.layers: list[list[Tensor]] = []

    def advance(self) -> Tensor:
        """Make room for one more token in each row, and return its position."""
        self.lengths_B = self.lengths_B + 1
        self._longest = int(self.lengths_B.max())
        if self._longest > self.layers[0][0].shape[2]:
            for tensors in self.layers:
                tensors[:] = [pad(tensor, (0, 0, 0, _CACHE_GROWTH)) for tensor in tensors]
        self._rows_B = torch.arange(len(self.lengths_B), device=self.lengths_B.device)
        self._visible = torch.arange(self._longest, device=self._rows_B.device) < self.lengths_B[:, None]
        return self.lengths_B[:, None] - 1

    def keep(self, rows: list[int]) -> None:
        self.lengths_B = self.lengths_B[rows]
        for tensors in self.layers:
            tensors[:] = [tensor[rows] for tensor in tensors]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        for stored, new in zip(self.layers[layer], (key_BKTD, value_BKTD), strict=True):
            stored[self._rows_B, :, self.lengths_B - 1] = new[:, :, 0]
        keys, values = (stored[:, :, : self._longest] for stored in self.layers[layer])
        # Query heads that share a key head stand in for its tokens, so that the cache is not repeated.
        grouped = query_BHTD.reshape(*key_BKTD.shape[:2], -1, query_BHTD.shape[-1])
        output = scaled_dot_product_attention(grouped, keys, values, self._visible[:, None, None])
        return output.reshape(query_BHTD.shape)


@dataclass(frozen=True)
class Prefill:
    """Runs a tree, and fills a cache with one row for each of its `leaves`."""

    tree: Tree
    leaves: list[int]
    cache: Cache

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        room = int(self.cache.lengths_B.max()) + _CACHE_GROWTH
        self.cache.layers.append(
            [
                torch.cat([pad(row, (0, 0, 0, room - row.shape[2])) for row in rows])
                for rows in (self.tree.along_paths(tensor, self.leaves) for tensor in (key_BKTD, value_BKTD))
            ]
        )
        return self.tree.attend(layer, query_BHTD, key_BKTD, value_BKTD)
