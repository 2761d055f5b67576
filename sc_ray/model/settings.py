"""Settings of the model, its adapter and its generation engine. They load without torch."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field, model_validator

from sc_ray.runtime.errors import missing_extra
from sc_ray.runtime.settings import Settings


class ModelSettings(Settings):
    base: str = "small"
    """A preset, a Qwen2.5-Omni checkpoint on the hub (`NAME` or `NAME@REVISION`), or a folder."""
    start: str | None = None
    """A trained judge's folder. Training goes on from its weights, and `base` is then that judge's."""


class AdapterSettings(Settings):
    lora_rank: int = Field(128, ge=1)
    lora_alpha: int = Field(256, ge=1)
    lora_dropout: float = Field(0.05, ge=0, lt=1)
    train_language: bool = True
    train_projector: bool | Literal["lora"] = False
    """True trains the whole layer."""
    train_encoder: bool = False

    @model_validator(mode="after")
    def _trains_something(self) -> Self:
        if not (self.train_language or self.train_projector or self.train_encoder):
            raise ValueError("Turn on at least one of train_language, train_projector and train_encoder")
        return self


class GenerationSettings(Settings):
    engine: Literal["auto", "vllm", "transformers"] = "auto"
    gpu_memory_fraction: float = Field(0.85, gt=0, le=1)
    """vLLM's share of its GPU. The audio encoder needs some of the rest."""

    def uses_vllm(self, when_auto: bool) -> bool:
        """`when_auto` says whether this work would gain from vLLM, which takes long to start."""
        is_installed = find_spec("vllm") is not None
        if self.engine == "vllm" and not is_installed:
            raise missing_extra("generation.engine=vllm", "vllm")
        return self.engine == "vllm" or (self.engine == "auto" and is_installed and when_auto)
