"""Estimates of what a model needs on a GPU, in bytes, from its config alone."""

from dataclasses import dataclass
from typing import Self

import torch

from sc_ray.model.batched import BATCH_TOKENS
from sc_ray.model.thinker import weightless
from sc_ray.training.hardware import tokens_per_forward
from sc_ray.training.settings import RlSettings, TrainSettings

_PAIR_TOKENS, _REPLY_TOKENS = 450, 320
"""Of the paper's examples."""
_OVERHEAD = 2e9
"""CUDA's context, the chunked head, and ZeRO's buckets."""


@dataclass(frozen=True)
class Sizes:
    """In numbers, not bytes."""

    weights: int
    head: int
    lora_per_rank: int
    layers: int
    width: int
    kept_per_token: int
    """What one layer keeps for the backward pass."""
    cache_per_token: int

    @classmethod
    def of(cls, base: str) -> Self:
        model = weightless(base)
        text, layers = model.config.text_config, model.model.layers
        linears = [each for each in layers.modules() if isinstance(each, torch.nn.Linear)]
        edges = sum(each.in_features + each.out_features for each in linears)
        return cls(
            weights=sum(weight.numel() for weight in model.parameters()),
            head=model.lm_head.weight.numel(),
            lora_per_rank=edges,
            layers=len(layers),
            width=text.hidden_size,
            kept_per_token=edges // len(layers),
            cache_per_token=2 * len(layers) * layers[0].self_attn.k_proj.out_features,
        )

    def serving(self, pairs: int) -> float:
        """In bfloat16, with the cache of so many pairs at once."""
        return _OVERHEAD + 2 * (self.weights + pairs * (_PAIR_TOKENS + _REPLY_TOKENS) * self.cache_per_token)

    def teaching(self) -> float:
        return _OVERHEAD + 2 * self.weights

    def training(self, settings: TrainSettings, workers: int, teachers: list["Sizes"]) -> float:
        """For one worker. It generates and runs the backward pass at different times."""
        size, tokens = (
            4 if settings.precision == "float32" else 2,
            tokens_per_forward(settings, torch.device("cuda")),
        )
        if isinstance(settings, RlSettings):  # A group is never split.
            tokens = max(tokens, _PAIR_TOKENS + settings.completions * _REPLY_TOKENS)
        kept = self.layers * self.kept_per_token
        if settings.gradient_checkpointing:
            kept = self.layers * self.width + 2 * self.kept_per_token
        # A weight and its gradient on every worker, and a share of four float32 copies.
        adapter = self.lora_per_rank * settings.lora_rank * (2 * size + 16 / workers)
        frozen = self.weights + sum(teacher.head for teacher in teachers)
        return (
            _OVERHEAD
            + adapter
            + size * (frozen + max(tokens * kept, 2 * BATCH_TOKENS * self.cache_per_token))
        )
