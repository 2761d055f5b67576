"""Settings of supervised fine-tuning. The defaults are the paper's (appendix C.1)."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from sc_ray.model.settings import AdapterSettings

Seed = Annotated[int, Field(ge=0, lt=2**32)]
_LAYOUT = {"workers", "tokens_per_forward", "gradient_checkpointing", "checkpoint_steps", "baseline"}
_CORE = {
    *("epochs", "batch_size", "learning_rate", "warmup_fraction", "weight_decay", "max_gradient_norm"),
    *("lora_rank", "lora_alpha", "lora_dropout", "train_projector", "evaluations", "seed", "precision"),
}


class SftSettings(AdapterSettings):
    epochs: float = Field(6, gt=0)
    batch_size: int = Field(64, ge=1)
    """Pairs in one update, over all workers."""
    learning_rate: float = Field(5e-5, gt=0)
    warmup_fraction: float = Field(0.05, ge=0, le=1)
    weight_decay: float = Field(0, ge=0)
    max_gradient_norm: float = Field(1, gt=0)
    fraction: float = Field(1, gt=0, le=1)
    """Of the labels."""
    max_tokens: int | None = Field(None, ge=1)
    """A label whose prompt and reply are longer is left out. By default, the model's context."""
    rationales: bool = True
    reference_summary: bool = True
    bare_weight: float = Field(0, ge=0)
    """Above 0, each reply is also taught without its prose, and those tokens count this many times."""
    digit_weight: float = Field(1, ge=0)
    """Of the tokens that are digits, in the loss."""
    transcripts: bool = True
    languages: bool = True
    swap_sides: bool = False
    align_projector: bool = False
    """Fit a random projector to the labels before the first step."""
    evaluations: int = Field(6, ge=1)
    """Checkpoints judged on dev, evenly spaced and ending with the last step."""
    seed: Seed | tuple[Seed, ...] = 42
    baseline: bool = False
    """Also judge with the model as it is before training."""
    workers: int | None = Field(None, ge=1)
    """By default one for each GPU, or a single CPU worker."""
    precision: Literal["auto", "bfloat16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it."""
    tokens_per_forward: int | None = Field(None, ge=1)
    """Bounds memory. It does not change the update."""
    gradient_checkpointing: bool = True
    checkpoint_steps: int = Field(50, ge=1)

    @field_validator("seed")
    @classmethod
    def _distinct(cls, seed: int | tuple[int, ...]) -> int | tuple[int, ...]:
        if isinstance(seed, tuple) and not 0 < len(seed) == len(set(seed)):
            raise ValueError("Give one seed, or a list of different ones")
        return seed

    @model_validator(mode="after")
    def _aligned_is_kept(self) -> Self:
        if self.align_projector and self.train_projector is not True:
            raise ValueError("align_projector needs train_projector: true")
        return self

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.seed if isinstance(self.seed, tuple) else (self.seed,)

    def deciding(self) -> dict[str, object]:
        """The settings that decide the judge.

        An option counts only when it is used, so that adding one does not make finished runs train again.
        """
        return self.model_dump(include=_CORE) | self.model_dump(exclude=_LAYOUT, exclude_defaults=True)
