"""Pretrained weights, from the Hugging Face hub or from their makers' wheels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path
from typing import TYPE_CHECKING

from sc_ray.runtime.errors import UserError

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
    """Files at a fixed commit, so results stay the same and a cached model needs no network."""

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
