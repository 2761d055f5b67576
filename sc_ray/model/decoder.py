"""The key and value cache of a batch of replies, and running the model on their next tokens.

Axes: B batch, H query heads, K key heads, T tokens, D head width, W model width.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import pad

from sc_ray.model.attention import Stem, Tree
from sc_ray.model.thinker import Thinker

# A CPU pays for reading spare room, and a GPU for recording its graph again.
_SPARE_TOKENS = {"cpu": 24, "cuda": 384}
_STEPS_BEFORE_RECORDING = 2


class Decoder:
    """Sequences that all grow by the same number of tokens a step.

    The system prompt's keys and values are held once, since reading the cache is most of a step's work.
    """

    def __init__(self, thinker: Thinker, stem: Stem, lengths: list[int]) -> None:
        """The lengths are without the stem."""
        self._thinker, self.stem, self._lengths = thinker, stem, lengths
        self._spare = _SPARE_TOKENS[thinker.model.device.type]
        self.layers = [
            [
                part.new_zeros(len(lengths), part.shape[1], max(lengths) + self._spare, part.shape[3])
                for part in parts
            ]
            for parts in stem.layers.values()
        ]
        self._steps, self._graphs = Counter[int](), dict[int, Callable[..., Tensor]]()

    def keep(self, rows: list[int]) -> None:
        self._lengths = [self._lengths[row] for row in rows]
        self._replace(lambda tensor: tensor[rows])

    def feed(self, ids: list[list[int]]) -> Tensor:
        """Add as many tokens to each row, and return the hidden state of its last."""
        tokens = len(ids[0])
        inputs = self._thinker.tensor(ids), self._thinker.tensor(self._lengths)
        self._lengths = [length + tokens for length in self._lengths]
        if max(self._lengths) > self.layers[0][0].shape[2]:
            self._replace(lambda tensor: pad(tensor, (0, 0, 0, tokens + self._spare)))
        if inputs[0].is_cuda and self._steps[tokens] == _STEPS_BEFORE_RECORDING:
            self._graphs[tokens] = _recorded(self._run, *inputs)
        self._steps[tokens] += 1
        return self._graphs.get(tokens, self._run)(*inputs)

    def _replace(self, change: Callable[[Tensor], Tensor]) -> None:
        self._steps.clear()
        self._graphs.clear()
        for tensors in self.layers:
            tensors[:] = map(change, tensors)

    def _run(self, ids_BT: Tensor, lengths_B: Tensor) -> Tensor:
        slots_BT = lengths_B[:, None] + torch.arange(ids_BT.shape[1], device=ids_BT.device)
        embeddings = self._thinker.model.get_input_embeddings()(ids_BT)
        return self._thinker.hidden_states(embeddings, self.stem.tokens + slots_BT, _Step(self, slots_BT))[
            :, -1
        ]


def _recorded(function: Callable[..., Tensor], *inputs: Tensor) -> Callable[..., Tensor]:
    """As a CUDA graph. Launching a step's kernels from Python takes several times as long as running them."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        output = function(*inputs)

    def replay(*values: Tensor) -> Tensor:
        for place, value in zip(inputs, values, strict=True):
            place.copy_(value)
        graph.replay()
        return output.clone()

    return replay


@dataclass(frozen=True)
class _Step:
    decoder: Decoder
    slots_BT: Tensor

    @cached_property
    def _rows_B1(self) -> Tensor:
        return torch.arange(len(self.slots_BT), device=self.slots_BT.device)[:, None]

    @cached_property
    def _unseen(self) -> Tensor:
        room = self.decoder.layers[0][0].shape[2]
        return torch.arange(room, device=self.slots_BT.device) > self.slots_BT[:, None, None, :, None]

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        keys, values = self.decoder.layers[layer]
        for stored, new in ((keys, key_BKTD), (values, value_BKTD)):
            stored[self._rows_B1, :, self.slots_BT] = new.transpose(1, 2)
        [stem_keys], [stem_values] = self.decoder.stem.layers[layer]
        # Query heads that share a key head stand in for its tokens, so that the cache is not repeated.
        rows, key_heads, tokens, width = key_BKTD.shape
        grouped = query_BHTD.reshape(rows, key_heads, -1, width).float() * width**-0.5
        own = grouped @ keys.float().mT  # Qwen's keys are too large for scores in bfloat16.
        own.unflatten(2, (-1, tokens)).masked_fill_(self._unseen, -torch.inf)
        scores = torch.cat([torch.einsum("bkgd,ktd->bkgt", grouped, stem_keys.float()), own], dim=-1)
        on_stem, on_own = (
            scores.softmax(dim=-1).to(values.dtype).split([self.decoder.stem.tokens, keys.shape[2]], dim=-1)
        )
        output = torch.einsum("bkgt,ktd->bkgd", on_stem, stem_values) + on_own @ values
        return output.reshape(query_BHTD.shape)


@dataclass(frozen=True)
class Prefill:
    """Runs a tree of prompts, and fills a row of the decoder's cache with each."""

    tree: Tree
    decoder: Decoder
    first_row: int

    def attend(self, layer: int, query_BHTD: Tensor, key_BKTD: Tensor, value_BKTD: Tensor) -> Tensor:
        for stored, new in zip(self.decoder.layers[layer], (key_BKTD, value_BKTD), strict=True):
            for row, part in enumerate(new[0].split(self.tree.lengths, dim=1), self.first_row):
                stored[row, :, : part.shape[1]] = part
        return self.tree.attend(layer, query_BHTD, key_BKTD, value_BKTD)
