"""A trained model as files that stock transformers, PEFT and vLLM load."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from sc_ray.model.adapter import Adapter
from sc_ray.model.base import base_folder

# The stock model and processor do not load without these, which a preset has no use for.
_SPEAKERS = "spk_dict.pt"
_PROCESSORS = {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": "Qwen2_5OmniProcessor"}


def write_merged(folder: Path, base: str, adapters: Sequence[Adapter], dtype: torch.dtype) -> None:
    """Copy the base model with the adapters folded in, a shard at a time. Changed weights get `dtype`."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.save({}, folder / _SPEAKERS)
    waiting = [(adapter, adapter.targets) for adapter in adapters]
    for path in sorted(base_folder(base).iterdir()):
        if path.suffix == ".safetensors":
            weights = load_file(path)
            for adapter, names in waiting:
                for name in [name for name in names if f"thinker.{name}" in weights]:
                    weights[f"thinker.{name}"] = adapter.applied(name, weights[f"thinker.{name}"].to(dtype))
                    names.remove(name)
            save_file(weights, folder / path.name, {"format": "pt"})
        elif path.suffix in (".json", ".jinja", ".txt") or path.name == _SPEAKERS:
            shutil.copyfile(path, folder / path.name)
    processors = folder / "preprocessor_config.json"
    processors.write_text(json.dumps(_PROCESSORS | json.loads(processors.read_text()), indent=2))
    for adapter, names in waiting:
        if names:
            raise adapter.misfit()


def write_adapter(folder: Path, adapter: Adapter) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in adapter.files().items():
        (folder / name).write_bytes(data)
