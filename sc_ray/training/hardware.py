"""The settings whose defaults depend on the device."""

import torch

from sc_ray.runtime.weights import fast_dtype
from sc_ray.training.settings import TrainSettings

# A CPU is fastest with tensors that stay in its caches, and a GPU with large ones.
_TOKENS_PER_FORWARD = {"cpu": 1024, "cuda": 8192}


def dtype_of(settings: TrainSettings, device: torch.device) -> torch.dtype:
    return fast_dtype(device) if settings.precision == "auto" else getattr(torch, settings.precision)


def tokens_per_forward(settings: TrainSettings, device: torch.device) -> int:
    return settings.tokens_per_forward or _TOKENS_PER_FORWARD[device.type]
