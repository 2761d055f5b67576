"""LoRA adapters, kept in PEFT's own file format."""

import json
from collections.abc import Mapping

from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from safetensors.torch import load, save

from sc_ray.model.thinker import Thinker
from sc_ray.runtime.errors import UserError

_CONFIG, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_LANGUAGE_LINEARS = r"model\.layers\.\d+\.(self_attn\.[qkvo]|mlp\.(gate|up|down))_proj"


def attach_adapter(thinker: Thinker, rank: int, alpha: int, dropout: float, projector: bool) -> PeftModel:
    """Add a fresh adapter to the thinker, in place. With `projector`, that layer is trained whole."""
    config = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        lora_dropout=dropout,
        target_modules=_LANGUAGE_LINEARS,
        modules_to_save=["audio_tower.proj"] if projector else None,
    )
    return get_peft_model(thinker.model, config, autocast_adapter_dtype=False)


def adapter_files(adapter: PeftModel, base: str) -> dict[str, bytes]:
    config = adapter.peft_config["default"].to_dict() | {"base_model_name_or_path": base}
    weights = get_peft_model_state_dict(adapter, save_embedding_layers=False)
    return {
        _CONFIG: json.dumps(config, indent=2).encode(),
        _WEIGHTS: save({name: weight.cpu().clone() for name, weight in weights.items()}, {"format": "pt"}),
    }


def merge_adapter(thinker: Thinker, files: Mapping[str, bytes]) -> None:
    """Fold a saved adapter into the thinker's weights."""
    config = json.loads(files[_CONFIG])
    adapter = attach_adapter(thinker, config["r"], config["lora_alpha"], 0, bool(config["modules_to_save"]))
    weights = load(files[_WEIGHTS])
    wanted = get_peft_model_state_dict(adapter, save_embedding_layers=False)
    if {name: w.shape for name, w in weights.items()} != {name: w.shape for name, w in wanted.items()}:
        raise UserError(f"The adapter does not fit {config['base_model_name_or_path']}, its base model.")
    set_peft_model_state_dict(adapter, weights)
    adapter.merge_and_unload().requires_grad_(False).eval()
