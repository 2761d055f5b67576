"""Pretrained weights, from the Hugging Face hub or from their makers' wheels."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sc_ray.runtime.errors import UserError
from sc_ray.runtime.store import local_cache

if TYPE_CHECKING:
    import torch


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot get the model '{name}': {str(error).splitlines()[0]}\n"
            "Check the name and that huggingface.co can be reached, or point HF_HOME at a cache that has it."
        ) from error


@dataclass(frozen=True)
class HubModel:
    """Files on the hub. At a fixed commit, results stay the same and a cached model needs no network."""

    name: str
    commit: str
    files: tuple[str, ...] = ("config.json", "model.safetensors")

    def folder(self) -> Path:
        from huggingface_hub import hf_hub_download

        with downloading(self.name):
            paths = [hf_hub_download(self.name, file, revision=self.commit) for file in self.files]
        return Path(paths[0]).parent


def wheel_file(package: str, path: str) -> str:
    """A file of an installed package, found without importing the package."""
    return str(distribution(package).locate_file(path))


def checkpoint_at(url: str) -> dict[str, Any]:
    """Tensors that are published at a URL. A file of that name among the cached models is used instead."""
    import torch

    folder = f"{local_cache()}/models"
    try:
        return torch.hub.load_state_dict_from_url(url, folder, "cpu", progress=False, weights_only=True)
    except OSError as error:
        raise UserError(f"Cannot get {url}: {error}. Download it into {folder}.") from error


def load_pretrained(kind: Any, folder: Path, **options: Any) -> Any:
    """A transformers model. The library would fill missing weights with random numbers and go on."""
    quiet_transformers()
    model, loading = kind.from_pretrained(folder, output_loading_info=True, **options)
    # wav2vec 2.0 uses this vector only to mask its input in training.
    _require_all(str(folder), [name for name in loading["missing_keys"] if "masked_spec_embed" not in name])
    return model


def load_state(model: "torch.nn.Module", weights: Mapping[str, Any], name: str) -> "torch.nn.Module":
    """Fill a model for inference. The file may hold more than the model needs, but not less."""
    _require_all(name, model.load_state_dict(weights, strict=False).missing_keys)
    return model.eval()


def _require_all(name: str, missing: Collection[str]) -> None:
    if missing:
        raise UserError(f"{name} lacks {len(missing)} weights, such as {min(missing)}. Fetch it again.")


def quiet_transformers() -> None:
    """Keep the library's loading bars and advice out of our progress output."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()


def default_device() -> "torch.device":
    import torch

    return (
        torch.device("cuda", torch.cuda.current_device())
        if torch.cuda.is_available()
        else torch.device("cpu")
    )


def fast_dtype(device: "torch.device") -> "torch.dtype":
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    import torch

    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
    return torch.bfloat16 if native else torch.float32


def judging_dtype(device: "torch.device") -> "torch.dtype":
    """In bfloat16 a close verdict can turn on which other pairs share the batch, so a CPU does without."""
    import torch

    return torch.float32 if device.type == "cpu" else torch.bfloat16
