"""LoRA adapters, kept in PEFT's own file format."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from peft.tuners.lora import LoraLayer
from safetensors.torch import load, save
from torch import Tensor

from sc_ray.model.base import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Weights
from sc_ray.model.settings import AdapterSettings
from sc_ray.model.thinker import Thinker, load_thinker
from sc_ray.runtime.errors import UserError

_PEFT = "base_model.model."
_PROJECTOR = "audio_tower.proj"
_LANGUAGE_LINEARS = r"model\.layers\.\d+\.(self_attn\.[qkvo]|mlp\.(gate|up|down))_proj"
_ENCODER_LINEARS = r"audio_tower\.layers\.\d+\.(self_attn\.([qkv]|out)_proj|fc[12])"


def attach_adapter(thinker: Thinker, settings: AdapterSettings) -> PeftModel:
    """Add a fresh adapter to the thinker, in place."""
    chosen = {
        _LANGUAGE_LINEARS: settings.train_language,
        _ENCODER_LINEARS: settings.train_encoder,
        _PROJECTOR: settings.train_projector == "lora",
    }
    config = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        lora_dropout=settings.lora_dropout,
        # PEFT wants at least one layer with LoRA, unless it is given this name.
        target_modules="|".join(name for name, is_on in chosen.items() if is_on) or "dummy-target-modules",
        modules_to_save=[_PROJECTOR] if settings.train_projector is True else None,
    )
    adapter = get_peft_model(thinker.model, config, autocast_adapter_dtype=False)
    if settings.lora_dropout and thinker.model.device.type == "cpu":
        for layer in [module for module in adapter.modules() if isinstance(module, LoraLayer)]:
            layer.lora_dropout["default"] = CpuDropout(settings.lora_dropout)
    return adapter


class CpuDropout(torch.nn.Dropout):
    """Torch draws a CPU's mask one number at a time, which would take a fifth of a step."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return inputs
        # Seeded by torch's generator, which gradient checkpointing winds back.
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(inputs.numel() // 4 + 1)
        kept = bits.view(np.uint16)[: inputs.numel()] >= round(self.p * 2**16)
        return inputs * torch.from_numpy(kept.view(np.uint8)).view(inputs.shape) * (1 / (1 - self.p))


@dataclass(frozen=True)
class Adapter:
    """An adapter apart from any model. Its weights are named as in the thinker."""

    config: dict[str, Any]
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, model: PeftModel, base: str) -> "Adapter":
        weights = get_peft_model_state_dict(model, save_embedding_layers=False)
        return cls(
            model.peft_config["default"].to_dict() | {"base_model_name_or_path": base},
            {name.removeprefix(_PEFT): weight.cpu().clone() for name, weight in weights.items()},
        )

    @classmethod
    def read(cls, files: Mapping[str, bytes]) -> "Adapter":
        weights = {name.removeprefix(_PEFT): weight for name, weight in load(files[ADAPTER_WEIGHTS]).items()}
        return cls(json.loads(files[ADAPTER_CONFIG]), weights)

    def files(self) -> dict[str, bytes]:
        weights = {_PEFT + name: weight for name, weight in self.weights.items()}
        return {
            ADAPTER_CONFIG: json.dumps(self.config, indent=2).encode(),
            ADAPTER_WEIGHTS: save(weights, {"format": "pt"}),
        }

    def audio_path(self) -> "Adapter":
        return Adapter(self.config, {k: v for k, v in self.weights.items() if k.startswith("audio_tower.")})

    def for_omni(self, base: str, revision: str | None = None) -> "Adapter":
        """The language model's LoRA, named for the whole Omni model. Under other names vLLM ignores it."""
        return Adapter(
            self.config
            | {"target_modules": rf"thinker\.{_LANGUAGE_LINEARS}", "modules_to_save": None}
            | {"base_model_name_or_path": base, "revision": revision},
            {f"thinker.{name}": weight for name, weight in self.weights.items() if name.startswith("model.")},
        )

    @cached_property
    def targets(self) -> set[str]:
        """The thinker's weights that it changes."""
        return {name.replace(".lora_A", "").replace(".lora_B", "") for name in self.weights}

    def applied(self, name: str, weight: Tensor) -> Tensor:
        """The new value of one of the `targets`."""
        is_whole = name in self.weights
        if is_whole:
            change = self.weights[name]
        else:
            down, up = (self.weights[name.replace(".weight", f".lora_{x}.weight")].float() for x in "AB")
            change = up.to(weight.device) @ down.to(weight.device) * self.config["lora_alpha"] / len(down)
        if change.shape != weight.shape:
            raise self.misfit()
        return (change if is_whole else weight + change).to(weight)

    def misfit(self) -> UserError:
        return UserError(
            f"The adapter does not fit {self.config['base_model_name_or_path']}, its base model."
        )


def folded(adapters: Sequence[Adapter], name: str, weight: Tensor) -> Tensor:
    """The weight with every adapter's change, in float32, to be rounded once.

    RL's change is below bfloat16's step. Added to a rounded weight, it would be rounded away; added to an
    earlier stage's unrounded change, it is kept on average.
    """
    weight = weight.float()
    for adapter in adapters:
        if name in adapter.targets:
            weight = adapter.applied(name, weight)
    return weight


def require_fit(adapters: Sequence[Adapter], names: Collection[str]) -> None:
    """`names` are those of the model's weights."""
    for adapter in adapters:
        if adapter.targets.difference(names):
            raise adapter.misfit()


def load_merged(
    weights: Weights, dtype: torch.dtype, device: torch.device, only_ears: bool = False
) -> Thinker:
    thinker = load_thinker(weights.base, dtype, device, only_ears)
    adapters = [each.audio_path() if only_ears else each for each in map(Adapter.read, weights.adapters)]
    held = thinker.model.state_dict()
    require_fit(adapters, held)
    for name in {name for adapter in adapters for name in adapter.targets}:
        held[name].copy_(folded(adapters, name, held[name]))
    return thinker
