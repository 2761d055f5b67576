"""Which model a judge starts from, and where its files are."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import local_cache
from sc_ray.runtime.weights import downloading

PRESETS = {"small": 30, "mini": 4}
"""The models that sc-ray assembles, and how many language layers each keeps."""
ADAPTER_CONFIG, ADAPTER_WEIGHTS = _ADAPTER = "adapter_config.json", "adapter_model.safetensors"
STUDENTS = {"qwen2_5_omni": "Qwen2.5-Omni"}
TEACHERS = STUDENTS | {"qwen3_omni_moe": "Qwen3-Omni"}
_SMALL_FILES, _WEIGHTS = ["*.json", "*.jinja", "merges.txt"], ["*.safetensors", "spk_dict.pt"]


@dataclass(frozen=True)
class Weights:
    """A `pinned` base, and the files of each adapter that was trained on it in turn."""

    base: str
    adapters: tuple[Mapping[str, bytes], ...] = ()

    @classmethod
    def read(cls, base: str, files: Mapping[str, bytes]) -> "Weights":
        folders = _folders(sum(name.endswith(ADAPTER_CONFIG) for name in files))
        return cls(base, tuple({name: files[folder + name] for name in _ADAPTER} for folder in folders))

    def files(self) -> dict[str, bytes]:
        """As a judge's folder holds them."""
        placed = zip(_folders(len(self.adapters)), self.adapters, strict=True)
        return {folder + name: data for folder, adapter in placed for name, data in adapter.items()}

    def then(self, adapter: Mapping[str, bytes]) -> "Weights":
        return Weights(self.base, (*self.adapters, adapter))

    def without_last(self) -> "Weights":
        return Weights(self.base, self.adapters[:-1])


def _folders(adapters: int) -> list[str]:
    return [*(f"earlier-{number}/" for number in range(1, adapters)), ""]


def pinned(base: str) -> str:
    """A name that will mean these same weights later, and from any working folder."""
    from huggingface_hub import hf_hub_download

    if base in PRESETS:
        return base
    if os.path.isdir(os.path.expanduser(base)):
        return storage.absolute(base)
    name, _, revision = base.partition("@")
    with downloading(base):
        return f"{name}@{Path(hf_hub_download(name, 'config.json', revision=revision or None)).parent.name}"


def is_on_hub(base: str) -> bool:
    return base not in PRESETS and not os.path.isabs(base)


def base_folder(base: str, weights: bool = True) -> Path:
    """The files of a `pinned` base, fetched or assembled if this machine lacks them."""
    from huggingface_hub import snapshot_download

    if base in PRESETS:
        from sc_ray.model.small import assemble_small

        folder = Path(local_cache(), "models", base)
        if not folder.exists():
            assemble_small(folder, PRESETS[base])
        return folder
    if not is_on_hub(base):
        if not Path(base, "config.json").exists():
            raise UserError(f"The base model {base} has no config.json. Put the checkpoint there.")
        return Path(base)
    name, _, commit = base.partition("@")
    with downloading(base):
        return Path(
            snapshot_download(name, revision=commit, allow_patterns=_SMALL_FILES + _WEIGHTS * weights)
        )


def base_config(base: str) -> dict[str, Any]:
    return json.loads((base_folder(base, weights=False) / "config.json").read_text())


def require_family(base: str, families: Mapping[str, str]) -> str:
    """The key of the one that it belongs to."""
    family = base_config(base).get("model_type", "").removesuffix("_thinker")
    if family not in families:
        raise UserError(f"{base} is not a {' or '.join(families.values())} checkpoint. Name one, or 'small'.")
    return family
