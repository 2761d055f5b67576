"""A Qwen Omni thinker, which hears audio and writes text, with its tokenizer and features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import llguidance
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor
from transformers import WhisperFeatureExtractor

from sc_ray.model.attention import IMPLEMENTATION, Layout
from sc_ray.model.base import TEACHERS, base_folder, require_family
from sc_ray.model.linear import put_weights_first
from sc_ray.model.vocabulary import END, load_tokenizer
from sc_ray.runtime.weights import load_pretrained


@dataclass(frozen=True)
class Family:
    kind: str
    """Its class in transformers."""
    projector: tuple[str, ...]
    """The layers from its audio encoder to its language model."""
    window_tokens: Callable[[int], int]
    """For so many frames in one of the encoder's windows."""


_FAMILIES = {
    "qwen2_5_omni": Family("Qwen2_5OmniThinkerForConditionalGeneration", ("proj",), lambda n: (n + 1) // 4),
    "qwen3_omni_moe": Family(
        "Qwen3OmniMoeThinkerForConditionalGeneration", ("proj1", "act", "proj2"), lambda n: (n + 7) // 8
    ),
}


@dataclass(frozen=True)
class Thinker:
    model: Any
    tokenizer: Tokenizer
    extractor: WhisperFeatureExtractor
    family: Family

    @property
    def context_tokens(self) -> int:
        return self.model.config.text_config.max_position_embeddings

    @cached_property
    def _specials(self) -> dict[str, int]:
        return {token.content: number for number, token in self.tokenizer.get_added_tokens_decoder().items()}

    @cached_property
    def vocabulary(self) -> llguidance.LLTokenizer:
        """The tokens as grammars see them."""
        size = self.model.vocab_size
        return llguidance.LLTokenizer(self.tokenizer.to_str(), n_vocab=size, eos_token=self.special(END))

    def special(self, token: str) -> int:
        return self._specials[token]

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def spell(self, token: int) -> bytes:
        return self.vocabulary.decode_bytes([token])

    def audio_tokens(self, frames: int) -> int:
        window = 2 * self.model.audio_tower.n_window
        return frames // window * self.family.window_tokens(window) + self.family.window_tokens(
            frames % window
        )

    def project(self, states: Tensor) -> Tensor:
        """From the audio encoder's states to the language model's embeddings."""
        for name in self.family.projector:
            states = getattr(self.model.audio_tower, name)(states)
        return states

    def tensor(self, ids: Any) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)

    def hidden_states(self, embeddings: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        """Run the language model without its head. With audio and text alone, all rotary axes agree."""
        return self.model.model(
            inputs_embeds=embeddings,
            position_ids=positions.to(self.model.device),
            use_cache=False,
            layout=layout,
        ).last_hidden_state


def weightless(base: str) -> Any:
    """The model's shapes, from its config alone."""
    stock = getattr(transformers, _FAMILIES[require_family(base, TEACHERS)].kind)
    with torch.device("meta"):
        model = stock(stock.config_class.from_pretrained(base_folder(base, weights=False)))
    del model.visual
    return model


def load_thinker(base: str, dtype: torch.dtype, device: torch.device, only_ears: bool = False) -> Thinker:
    """`only_ears` leaves out the language model, for when vLLM holds it."""
    family = _FAMILIES[require_family(base, TEACHERS)]
    folder, tokenizer, stock = base_folder(base), load_tokenizer(base), getattr(transformers, family.kind)
    config = stock.config_class.from_pretrained(folder)
    if only_ears:
        config.text_config.update({"num_hidden_layers": 0, "layer_types": []})
    model = load_pretrained(stock, folder, config=config, dtype=dtype)
    del model.visual
    if only_ears:
        del model.lm_head, model.model.embed_tokens
    if device.type == "cpu" and dtype == torch.float32:
        put_weights_first(model)
    model.set_attn_implementation({"text_config": IMPLEMENTATION})
    extractor = WhisperFeatureExtractor.from_pretrained(folder)
    return Thinker(model.requires_grad_(False).to(device), tokenizer, extractor, family)
