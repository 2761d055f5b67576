"""Which model a judge starts from, and where its files are."""

import os
from pathlib import Path

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.settings import Settings
from sc_ray.runtime.store import local_cache
from sc_ray.runtime.weights import downloading

SMALL = "small"


class ModelSettings(Settings):
    base: str = SMALL
    """`small`, a Qwen2.5-Omni checkpoint on the Hugging Face hub (`NAME` or `NAME@REVISION`), or a folder."""


def pinned(base: str) -> str:
    """A name that will mean these same weights later, and from any working folder."""
    from huggingface_hub import hf_hub_download

    if base == SMALL:
        return base
    if os.path.isdir(os.path.expanduser(base)):
        return storage.absolute(base)
    name, _, revision = base.partition("@")
    with downloading(base):
        return f"{name}@{Path(hf_hub_download(name, 'config.json', revision=revision or None)).parent.name}"


def base_folder(base: str) -> Path:
    """The files of a `pinned` base, fetched or assembled if this machine lacks them."""
    from huggingface_hub import snapshot_download

    if base == SMALL:
        from sc_ray.model.small import assemble_small

        folder = Path(local_cache(), "models", SMALL)
        if not folder.exists():
            assemble_small(folder)
        return folder
    if os.path.isabs(base):
        if not Path(base, "config.json").exists():
            raise UserError(f"The base model {base} has no config.json. Put the checkpoint there.")
        return Path(base)
    name, _, commit = base.partition("@")
    with downloading(base):
        return Path(snapshot_download(name, revision=commit, allow_patterns=["*.json", "*.safetensors"]))
