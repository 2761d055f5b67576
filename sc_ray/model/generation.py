"""Batched generation under a grammar, on transformers. Axes: B batch, V vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import llguidance
import llguidance.numpy
import numpy as np
import torch
from torch import Tensor

from sc_ray.model.attention import Cache, Prefill
from sc_ray.model.forward import Branch, pack
from sc_ray.model.prompts import END, Prompt
from sc_ray.model.thinker import Thinker

_ALTERNATIVES = 8
# Bounds the cache: the rows of a batch times the length of its longest prompt.
_BATCH_TOKENS = 24_000


@dataclass
class Generation:
    tokens: list[int] = field(default_factory=list)
    """Without the closing token. If the context ran out first, they are not a whole match of the grammar."""
    alternatives: list[dict[int, float]] = field(default_factory=list)
    """At each step, the chosen token and the likeliest ones, with their probabilities among those allowed."""


@dataclass(frozen=True)
class Draw:
    """How one reply is sampled. Without one, the likeliest token is taken."""

    temperature: float
    random: np.random.Generator

    def token(self, logits_V: Tensor) -> int:
        totals_V = (logits_V.double() / self.temperature).softmax(dim=0).cumsum(dim=0)
        return int(torch.searchsorted(totals_V, self.random.random() * totals_V[-1], right=True))


class Engine:
    def __init__(self, thinker: Thinker) -> None:
        self._thinker = thinker
        self._vocabulary = llguidance.LLTokenizer(
            thinker.tokenizer.to_str(), n_vocab=thinker.model.vocab_size, eos_token=thinker.special(END)
        )

    def spell(self, token: int) -> bytes:
        return self._vocabulary.decode_bytes([token])

    def generate(
        self, prompts: Sequence[Prompt], grammar: str, draws: Sequence[Draw] = ()
    ) -> list[Generation]:
        """`grammar` is a regular expression that each whole reply must match. Each prompt may have a draw."""
        compiled = llguidance.LLMatcher.grammar_from_regex(grammar)
        matcher = llguidance.LLMatcher(self._vocabulary, compiled, log_level=0)
        waiting = sorted(range(len(prompts)), key=lambda number: -len(prompts[number]))
        results: dict[int, Generation] = {}
        while waiting:
            size = max(1, _BATCH_TOKENS // len(prompts[waiting[0]].ids))
            batch, waiting = waiting[:size], waiting[size:]
            done = self._batch([prompts[n] for n in batch], matcher, [draws[n] for n in batch if draws])
            results.update(zip(batch, done, strict=True))
        return [results[number] for number in range(len(prompts))]

    @torch.no_grad()
    def _batch(
        self, prompts: list[Prompt], start: llguidance.LLMatcher, draws: list[Draw]
    ) -> list[Generation]:
        thinker = self._thinker
        packed = pack(thinker, [Branch(prompt) for prompt in prompts])
        cache = Cache(len(prompts[0].system), thinker.tensor([len(prompt.ids) for prompt in prompts]))
        prefill = Prefill(packed.tree, cache)
        states = thinker.hidden_states(packed.embeddings_TW[None], packed.tree.positions()[None], prefill)
        states = states[0, packed.prompt_ends]
        results = [Generation() for _ in prompts]
        matchers = [start.deep_copy() for _ in prompts]
        rows = list(range(len(prompts)))  # The prompt in each row of the cache.
        live = list(rows)  # The rows of the cache that are still writing.
        while True:
            logits = _allowed(thinker.model.lm_head(states[live]), [matchers[rows[row]] for row in live])
            top = _choices(logits, [draws[rows[row]] for row in live if draws])
            fed = [0] * len(rows)
            for row, alternatives in zip(list(live), top, strict=True):
                number, fed[row] = rows[row], next(iter(alternatives))
                result, matcher = results[number], matchers[number]
                if fed[row] != self._vocabulary.eos_token:
                    result.tokens.append(fed[row])
                    result.alternatives.append(alternatives)
                if not matcher.consume_token(fed[row]):
                    raise RuntimeError(f"The reply grammar failed: {matcher.get_error()}")
                if (
                    matcher.is_stopped()
                    or len(prompts[number]) + len(result.tokens) >= thinker.context_tokens
                ):
                    live.remove(row)
            if not live:
                return results
            if len(live) <= 0.75 * len(rows):  # Dropping rows copies the cache, so wait for several.
                cache.keep(live)
                rows, fed, live = [rows[n] for n in live], [fed[n] for n in live], list(range(len(live)))
            embeddings = thinker.model.get_input_embeddings()(thinker.tensor(fed)[:, None])
            states = thinker.hidden_states(embeddings, cache.advance(), cache)[:, 0]


def _allowed(logits_BV: Tensor, matchers: list[llguidance.LLMatcher]) -> Tensor:
    bits = llguidance.numpy.allocate_token_bitmask(*logits_BV.shape)
    for row, matcher in enumerate(matchers):
        llguidance.numpy.fill_next_token_bitmask(matcher, bits, row)
    allowed = np.unpackbits(bits.view(np.uint8), axis=1, count=logits_BV.shape[1], bitorder="little")
    return logits_BV.float().masked_fill(torch.from_numpy(allowed == 0).to(logits_BV.device), -torch.inf)


def _choices(logits_BV: Tensor, draws: list[Draw]) -> list[dict[int, float]]:
    """For each row, the chosen token and then the likeliest ones, with their probabilities."""
    chances_BV = logits_BV.softmax(dim=-1)
    top = chances_BV.topk(_ALTERNATIVES)
    rows = [
        dict(zip(*row, strict=True)) for row in zip(top.indices.tolist(), top.values.tolist(), strict=True)
    ]
    for number, draw in enumerate(draws):
        token = draw.token(logits_BV[number])
        rows[number] = {token: float(chances_BV[number, token])} | rows[number]
    return rows
