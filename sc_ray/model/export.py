"""A trained model as files that stock transformers, PEFT and vLLM load."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from sc_ray.model.adapter import Adapter, folded, require_fit
from sc_ray.model.base import base_folder

# The stock model and processor do not load without these, which a preset has no use for.
_SPEAKERS = "spk_dict.pt"
_PROCESSORS = {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": "Qwen2_5OmniProcessor"}


def write_merged(folder: Path, base: str, adapters: Sequence[Adapter], dtype: torch.dtype) -> None:
    """Copy the base model with the adapters folded in, a shard at a time. Changed weights get `dtype`."""
    folder.mkdir(parents=True, exist_ok=True)
    names: list[str] = []
    for path in sorted(base_folder(base).iterdir()):
        if path.suffix == ".safetensors":
            weights = load_file(path)
            for key, weight in weights.items():
                names.append(name := key.removeprefix("thinker."))
                if any(name in adapter.targets for adapter in adapters):
                    weights[key] = folded(adapters, name, weight).to(dtype)
            save_file(weights, folder / path.name, {"format": "pt"})
        elif path.suffix in (".json", ".jinja", ".txt") or path.name == _SPEAKERS:
            shutil.copyfile(path, folder / path.name)
    complete_for_stock(folder)
    require_fit(adapters, names)


def complete_for_stock(folder: Path) -> None:
    if not (folder / _SPEAKERS).exists():
        torch.save({}, folder / _SPEAKERS)
    processors = folder / "preprocessor_config.json"
    processors.write_text(json.dumps(_PROCESSORS | json.loads(processors.read_text()), indent=2))


def write_adapter(folder: Path, adapter: Adapter) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in adapter.files().items():
        (folder / name).write_bytes(data)
