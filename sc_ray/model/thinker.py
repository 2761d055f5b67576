"""The Qwen2.5-Omni thinker, which hears audio and writes text, with its tokenizer and features."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import Qwen2_5OmniThinkerForConditionalGeneration, WhisperFeatureExtractor

from sc_ray.model.attention import IMPLEMENTATION, Layout
from sc_ray.model.base import base_folder
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import load_pretrained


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


def load_thinker(base: str, dtype: torch.dtype, device: torch.device) -> Thinker:
    folder = base_folder(base)
    if '"qwen2_5_omni' not in Path(folder, "config.json").read_text():
        raise UserError(f"{base} is not a Qwen2.5-Omni checkpoint. Set model.base to one, or to 'small'.")
    model = load_pretrained(Qwen2_5OmniThinkerForConditionalGeneration, folder, dtype=dtype)
    del model.visual
    model.set_attn_implementation({"text_config": IMPLEMENTATION})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True  # A transcript that spells a control token stays text.
    return Thinker(
        model.requires_grad_(False).to(device), tokenizer, WhisperFeatureExtractor.from_pretrained(folder)
    )
