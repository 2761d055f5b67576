"""The transformers engine: batched decoding. Axes: B batch, V vocabulary, W width, A choices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sc_ray.model.decoder import Decoder, Prefill
from sc_ray.model.forward import Branch, Trunk, pack, trees
from sc_ray.model.generation import ALTERNATIVES, Cursor, Decoding, Draw, Generation
from sc_ray.model.prompts import Prompt
from sc_ray.model.thinker import Thinker

# Bounds the cache: the rows of a batch times the length of its longest prompt.
BATCH_TOKENS = 24_000
_PREFILL_TOKENS = 2048


@dataclass
class _Row:
    prompt: Prompt
    cursor: Cursor
    temperature: float = 1
    random: np.random.Generator | None = None
    fed: int = 0
    """The reply's tokens that are in the cache."""

    @property
    def unfed(self) -> list[int]:
        return self.cursor.generation.tokens[self.fed :]


class BatchedEngine:
    """It keeps the system prompt's keys and values, so make a new one when the weights change."""

    def __init__(self, thinker: Thinker) -> None:
        self._thinker = thinker
        self._trunk: Trunk | None = None

    @torch.no_grad()
    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, draws: Sequence[Draw] = ()
    ) -> list[Generation]:
        rows = list(map(_Row, prompts, Cursor.for_each(self._thinker, prompts, decoding)))
        for row, draw in zip(rows, draws, strict=bool(draws)):
            row.temperature, row.random = draw.temperature, np.random.default_rng(draw.seed)
        waiting = sorted(rows, key=lambda row: -len(row.prompt))
        while waiting:
            size = max(1, BATCH_TOKENS // len(waiting[0].prompt.ids))
            self._write(waiting[:size])
            waiting = waiting[size:]
        return [row.cursor.generation for row in rows]

    def _write(self, rows: list[_Row]) -> None:
        thinker = self._thinker
        decoder, states_BW = self._prefill(rows)
        while True:
            if free := [at for at, row in enumerate(rows) if not (row.cursor.is_done or row.unfed)]:
                _choose(thinker.model.lm_head(states_BW[free]), [rows[at] for at in free])
            if not (live := [at for at, row in enumerate(rows) if not row.cursor.is_done]):
                return
            width = min(len(rows[at].unfed) for at in live)  # More than one where all are in fixed text.
            if len(live) <= 0.75 * len(rows):  # Dropping rows copies the cache, so wait for several.
                decoder.keep(live)
                rows = [rows[at] for at in live]
            ids = [[0] * width if row.cursor.is_done else row.unfed[:width] for row in rows]
            for row in rows:
                row.fed += width
            states_BW = decoder.feed(ids)

    def _prefill(self, rows: list[_Row]) -> tuple[Decoder, Tensor]:
        """Run each prompt once, with the fixed text that opens its replies."""
        thinker, system = self._thinker, rows[0].prompt.system
        if self._trunk is None or self._trunk.system != system:
            self._trunk = Trunk.grow(thinker, system)
        openings = {row.prompt: row.unfed for row in rows}
        branches = [Branch(replace(prompt, ids=prompt.ids + opening)) for prompt, opening in openings.items()]
        for row in rows:
            row.fed = len(row.unfed)
        decoder = Decoder(thinker, self._trunk.stem, [len(branch.prompt.ids) for branch in branches])
        states: list[Tensor] = []
        for tree in trees(branches, _PREFILL_TOKENS):
            packed = pack(self._trunk, tree)
            states += packed.run(thinker, Prefill(packed.tree, decoder, len(states)))[packed.prompt_ends]
        numbers = {prompt: number for number, prompt in enumerate(openings)}
        copies = [numbers[row.prompt] for row in rows]
        decoder.keep(copies)
        return decoder, torch.stack(states)[copies]


def _choose(logits_BV: Tensor, rows: list[_Row]) -> None:
    banned_BV = torch.from_numpy(~np.stack([row.cursor.allowed() for row in rows])).to(logits_BV.device)
    temperatures_B = torch.tensor(
        [row.temperature for row in rows], dtype=torch.float32, device=logits_BV.device
    )
    logprobs_BV = (
        (logits_BV / temperatures_B[:, None]).masked_fill_(banned_BV, -torch.inf).log_softmax(dim=-1)
    )
    top = logprobs_BV.topk(ALTERNATIVES)
    chosen_B1 = top.indices[:, :1]
    if drawn := [row.random.random() for row in rows if row.random]:
        totals_BV = logprobs_BV.double().exp_().cumsum_(dim=-1)
        chosen_B1 = torch.searchsorted(
            totals_BV, totals_BV.new_tensor(drawn)[:, None] * totals_BV[:, -1:], right=True
        )
    tokens_BA = torch.cat([top.indices, chosen_B1], dim=1)
    for row, tokens, values in zip(
        rows, tokens_BA.tolist(), logprobs_BV.gather(1, tokens_BA).tolist(), strict=True
    ):
        row.cursor.choose(tokens[-1], dict(zip(tokens, values, strict=True)))
