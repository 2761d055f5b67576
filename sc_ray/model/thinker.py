"""The Qwen2.5-Omni thinker, which hears audio and writes text, with its tokenizer and features."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import llguidance
import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import (
    Qwen2_5OmniThinkerConfig,
    Qwen2_5OmniThinkerForConditionalGeneration,
    WhisperFeatureExtractor,
)

from sc_ray.model.attention import IMPLEMENTATION, Layout
from sc_ray.model.base import base_folder
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import load_pretrained, quiet_transformers

END = "<|im_end|>"


@dataclass(frozen=True)
class Thinker:
    model: Any
    tokenizer: Tokenizer
    extractor: WhisperFeatureExtractor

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

    def tensor(self, ids: Any) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.model.device)

    def hidden_states(self, embeddings: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        """Run the language model without its head. With audio and text alone, all rotary axes agree."""
        return self.model.model(
            inputs_embeds=embeddings,
            position_ids=positions.to(self.model.device),
            attention_mask={"full_attention": None},
            use_cache=False,
            layout=layout,
        ).last_hidden_state


def load_thinker(base: str, dtype: torch.dtype, device: torch.device, only_ears: bool = False) -> Thinker:
    """`only_ears` leaves out the language model, for when vLLM holds it."""
    folder = base_folder(base)
    if '"qwen2_5_omni' not in Path(folder, "config.json").read_text():
        raise UserError(f"{base} is not a Qwen2.5-Omni checkpoint. Set model.base to one, or to 'small'.")
    quiet_transformers()
    config: Any = Qwen2_5OmniThinkerConfig.from_pretrained(folder)
    if only_ears:
        config.text_config.update({"num_hidden_layers": 0, "layer_types": []})
    model = load_pretrained(Qwen2_5OmniThinkerForConditionalGeneration, folder, config=config, dtype=dtype)
    del model.visual
    if only_ears:
        del model.lm_head, model.model.embed_tokens
    model.set_attn_implementation({"text_config": IMPLEMENTATION})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A transcript that spells a control token stays text.
    return Thinker(
        model.requires_grad_(False).to(device), tokenizer, WhisperFeatureExtractor.from_pretrained(folder)
    )
