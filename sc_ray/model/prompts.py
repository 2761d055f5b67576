"""A pair as tokens, in Qwen's chat layout."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sc_ray.data.pairs import Pair
from sc_ray.model.ears import Ears, Heard
from sc_ray.model.thinker import Thinker
from sc_ray.model.vocabulary import END
from sc_ray.rubric.prompt import user_turn
from sc_ray.runtime.errors import RowError

_START = "<|im_start|>"
_REPLY_ROOM = 512


@dataclass(frozen=True, eq=False)
class Prompt:
    system: list[int]
    """The same for every pair."""
    ids: list[int]
    """The user's turn and the start of the reply, with a placeholder for each audio token."""
    audio: list[Heard]
    """The clips for those placeholders, in order."""

    def __len__(self) -> int:
        return len(self.system) + len(self.ids)

    def audio_places(self, thinker: Thinker, start: int) -> list[int]:
        """Where the placeholders are in a row that has `ids` from `start`."""
        placeholder = thinker.model.config.audio_token_id
        return [at for at, token in enumerate(self.ids, start) if token == placeholder]

    def audio_embeddings(self, thinker: Thinker) -> Tensor:
        states = torch.cat([clip.states() for clip in self.audio])
        return thinker.project(states.to(thinker.model.device))


class Prompter:
    def __init__(
        self, thinker: Thinker, ears: Ears, system_prompt: str, max_tokens: int | None = None
    ) -> None:
        self._thinker, self._ears, self._max_tokens = thinker, ears, max_tokens
        self.digits = {token for digit in "0123456789" for token in thinker.encode(digit)}
        self._system = [*self._turn("system\n" + system_prompt), *self._end_of_turn()]

    def prompt(self, pair: Pair, reply_tokens: int = _REPLY_ROOM, brief: str = "") -> Prompt:
        """Raises `RowError` for an unreadable clip, or a pair that leaves no room for the reply."""
        thinker, config = self._thinker, self._thinker.model.config
        opening, *parts = user_turn(pair.clips, pair.texts, brief)
        ids, audio = self._turn(f"user\n{opening}"), []
        for part in parts:
            if isinstance(part, str):
                ids += thinker.encode(part)
            else:
                audio.append(self._ears.hear(part))
                placeholders = [config.audio_token_id] * audio[-1].tokens
                ids += [config.audio_start_token_id, *placeholders, config.audio_end_token_id]
        prompt = Prompt(self._system, [*ids, *self._end_of_turn(), *self._turn("assistant\n")], audio)
        if self._max_tokens and len(prompt) + reply_tokens > self._max_tokens:
            raise RowError(
                f"The pair and its reply take {len(prompt) + reply_tokens} tokens, over max_tokens."
            )
        if len(prompt) + reply_tokens > thinker.context_tokens:
            raise RowError(
                f"The pair and its reply take {len(prompt) + reply_tokens} tokens, 25 for each second of "
                f"audio, and this model's context holds {thinker.context_tokens}. Use shorter clips."
            )
        return prompt

    def reply(self, text: str) -> list[int]:
        return [*self._thinker.encode(text), self._thinker.special(END)]

    def _turn(self, text: str) -> list[int]:
        return [self._thinker.special(_START), *self._thinker.encode(text)]

    def _end_of_turn(self) -> list[int]:
        return [self._thinker.special(END), *self._thinker.encode("\n")]
