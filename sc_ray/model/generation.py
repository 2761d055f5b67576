"""The one generation interface, and what its two engines share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import llguidance
import numpy as np

from sc_ray.model.prompts import Prompt
from sc_ray.model.thinker import Thinker

ALTERNATIVES = 8


@dataclass(frozen=True)
class Decoding:
    grammar: str = ""
    """A regular expression that each whole reply must match."""
    is_form: bool = False
    """The grammar fixes all but a few tokens, and leaves few choices for those."""
    max_tokens: int | None = None
    """By default, what is left of the context."""

    def matcher(self, vocabulary: llguidance.LLTokenizer) -> llguidance.LLMatcher | None:
        if not self.grammar:
            return None
        compiled = llguidance.LLMatcher.grammar_from_regex(self.grammar)
        return llguidance.LLMatcher(vocabulary, compiled, log_level=0)


@dataclass(frozen=True)
class Draw:
    """How one reply is sampled. Without one, the likeliest token is taken."""

    temperature: float
    seed: int


@dataclass
class Generation:
    tokens: list[int] = field(default_factory=list)
    """Under a grammar they end with its match, unless room ran out first. Else with the closing token."""
    alternatives: list[dict[int, float]] = field(default_factory=list)
    """At each step, the chosen token and the likeliest ones, with log-probabilities among those allowed."""


class Engine(Protocol):
    def generate(
        self, prompts: Sequence[Prompt], decoding: Decoding, draws: Sequence[Draw] = ()
    ) -> list[Generation]:
        """One reply to each prompt. With `draws`, there is one for each prompt."""


def room_for(thinker: Thinker, prompt: Prompt, decoding: Decoding) -> int:
    return min(thinker.context_tokens - len(prompt), decoding.max_tokens or thinker.context_tokens)


class Cursor:
    """A reply that is being written. Tokens that the grammar forces are added without asking the model."""

    def __init__(
        self, vocabulary: llguidance.LLTokenizer, matcher: llguidance.LLMatcher | None, room: int
    ) -> None:
        self._vocabulary, self._matcher, self._room = vocabulary, matcher, room
        self.generation, self.is_done = Generation(), False
        self._add_forced()

    @classmethod
    def for_each(cls, thinker: Thinker, prompts: Sequence[Prompt], decoding: Decoding) -> list["Cursor"]:
        vocabulary, start = thinker.vocabulary, decoding.matcher(thinker.vocabulary)
        return [cls(vocabulary, start and start.deep_copy(), room_for(thinker, p, decoding)) for p in prompts]

    def allowed(self) -> np.ndarray:
        """For each token of the vocabulary, whether it may come next."""
        if self._matcher is None:
            return np.ones(self._vocabulary.vocab_size, bool)
        bits = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(bits, count=self._vocabulary.vocab_size, bitorder="little").view(bool)

    def choose(self, token: int, alternatives: dict[int, float]) -> None:
        if token == self._vocabulary.eos_token and self._matcher:
            self.is_done = True
        else:
            self._add(token, alternatives)
            self._add_forced()

    def _add_forced(self) -> None:
        for token in self._matcher.compute_ff_tokens() if self._matcher else ():
            if not self.is_done:
                self._add(token, {token: 0})

    def _add(self, token: int, alternatives: dict[int, float]) -> None:
        self.generation.tokens.append(token)
        self.generation.alternatives.append(alternatives)
        if self._matcher and not self._matcher.consume_token(token):
            raise RuntimeError(f"The reply grammar failed: {self._matcher.get_error()}")
        has_ended = self._matcher.is_stopped() if self._matcher else token == self._vocabulary.eos_token
        self.is_done = has_ended or len(self.generation.tokens) >= self._room
