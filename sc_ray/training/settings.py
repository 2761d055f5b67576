"""Settings of supervised fine-tuning. The defaults are the paper's (appendix C.1)."""

from typing import Literal

from pydantic import Field

from sc_ray.runtime.settings import Settings


class SftSettings(Settings):
    epochs: float = Field(6, gt=0)
    batch_size: int = Field(64, ge=1)
    """Pairs in one update, over all workers."""
    learning_rate: float = Field(5e-5, gt=0)
    warmup_fraction: float = Field(0.05, ge=0, le=1)
    weight_decay: float = Field(0, ge=0)
    max_gradient_norm: float = Field(1, gt=0)
    lora_rank: int = Field(128, ge=1)
    lora_alpha: int = Field(256, ge=1)
    lora_dropout: float = Field(0.05, ge=0, lt=1)
    train_projector: bool = False
    evaluations: int = Field(6, ge=1)
    """Checkpoints judged on dev, evenly spaced and ending with the last step."""
    seed: int = Field(42, ge=0, lt=2**32)
    workers: int | None = Field(None, ge=1)
    """By default one for each GPU, or a single CPU worker."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it."""
    tokens_per_forward: int = Field(8192, ge=1)
    """Bounds memory. It does not change the update."""
    gradient_checkpointing: bool = True
