"""Settings of the training stages. The defaults are the paper's (appendix C.1)."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from sc_ray.model.settings import AdapterSettings
from sc_ray.runtime.settings import Settings

Seed = Annotated[int, Field(ge=0, lt=2**32)]
TrainingStage = Literal["sft", "opd", "rl"]
TRAINING_STAGES: tuple[TrainingStage, ...] = get_args(TrainingStage)
BASE = "base"
_LAYOUT = {
    *("workers", "tokens_per_forward", "gradient_checkpointing", "checkpoint_steps"),
    *("baseline", "max_engine_gap"),
}
_INPUTS = {"start", "teachers"}
_CORE = {
    *("epochs", "batch_size", "learning_rate", "warmup_fraction", "weight_decay", "max_gradient_norm"),
    *("lora_rank", "lora_alpha", "lora_dropout", "train_projector", "evaluations", "seed", "precision"),
}


class TrainSettings(AdapterSettings):
    stage: ClassVar[TrainingStage]
    start: TrainingStage | Literal["base"] | None = None
    """By default the training stage before this one, or `base` if there is none."""
    epochs: float = Field(6, gt=0)
    max_steps: int | None = Field(None, ge=1)
    batch_size: int = Field(64, ge=1)
    """Pairs in one update, over all workers."""
    learning_rate: float = Field(5e-5, gt=0)
    warmup_fraction: float = Field(0.05, ge=0, le=1)
    cosine_decay: bool = True
    weight_decay: float = Field(0, ge=0)
    max_gradient_norm: float = Field(1, gt=0)
    fraction: float = Field(1, gt=0, le=1)
    """Of the labels."""
    max_tokens: int | None = Field(None, ge=1)
    """A label whose prompt and longest reply take more is left out. By default, the model's context."""
    swap_sides: bool = False
    evaluations: int = Field(6, ge=1)
    """Checkpoints judged on dev, evenly spaced and ending with the last step."""
    seed: Seed | tuple[Seed, ...] = 42
    workers: int | None = Field(None, ge=1)
    """By default one for each GPU that the helpers leave, or a single CPU worker."""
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

    @property
    def seeds(self) -> tuple[int, ...]:
        return self.seed if isinstance(self.seed, tuple) else (self.seed,)

    def name(self, seed: int) -> str:
        """Of the folder and the judge for a seed. The first seed's stands in for one that it lacks."""
        return f"{self.stage}-{seed}" if seed in self.seeds[1:] else self.stage

    def deciding(self) -> dict[str, object]:
        """The settings that decide the judge, less those that name other models.

        An option counts only when it is used, so that adding one does not make finished runs train again.
        """
        used = self.model_dump(exclude=_LAYOUT | _INPUTS, exclude_defaults=True)
        return self.model_dump(include=_CORE) | used


class SftSettings(TrainSettings):
    stage = "sft"
    rationales: bool = True
    reference_summary: bool = True
    bare_weight: float = Field(0, ge=0)
    """Above 0, each reply is also taught without its prose, and those tokens count this many times."""
    digit_weight: float = Field(1, ge=0)
    """Of the tokens that are digits, in the loss."""
    transcripts: bool = True
    languages: bool = True
    align_projector: bool = False
    """Fit a random projector to the labels before the first step."""
    baseline: bool = False
    """Also judge with the model as it is before training."""

    @model_validator(mode="after")
    def _aligned_is_kept(self) -> Self:
        if self.align_projector and self.train_projector is not True:
            raise ValueError("align_projector needs train_projector: true")
        return self


class TeacherSettings(Settings):
    model: str = "sft"
    """An earlier stage, `base`, a trained judge's folder, or a Qwen2.5-Omni or Qwen3-Omni checkpoint."""
    privileged: bool = True
    """It also reads the pair's label, which the student never does."""
    replicas: int = Field(1, ge=1)


class OpdSettings(TrainSettings):
    stage = "opd"
    epochs: float = Field(7, gt=0)
    max_steps: int | None = Field(750, ge=1)
    warmup_fraction: float = Field(0, ge=0, le=1)
    cosine_decay: bool = False
    weight_decay: float = Field(0.01, ge=0)
    teachers: tuple[TeacherSettings, ...] = Field((TeacherSettings(),), min_length=1, max_length=2)
    combine: Literal["mean_blend", "correct_gated", "sum_jsd"] = "mean_blend"
    reply_tokens: int = Field(1024, ge=1)

    @model_validator(mode="after")
    def _combines_two(self) -> Self:
        if self.combine != "mean_blend" and len(self.teachers) < 2:
            raise ValueError(f"combine: {self.combine} needs two teachers")
        return self


_GRPO = {"clip_high": 0.2, "resamples": 0, "overlong_filter": False}


class RlSettings(TrainSettings):
    stage = "rl"
    epochs: float = Field(15, gt=0)
    max_steps: int | None = Field(300, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: float = Field(5e-6, gt=0)
    warmup_fraction: float = Field(0, ge=0, le=1)
    lora_rank: int = Field(64, ge=1)
    lora_alpha: int = Field(128, ge=1)
    prompts: int | None = Field(651, ge=1)
    """The most labels to train on."""
    reward: Literal["tie_aware", "gated", "additive", "dimensional", "overall"] = "tie_aware"
    dimension_weight: float = Field(0.3, ge=0)
    completions: int = Field(8, ge=2)
    temperature: float = Field(1, gt=0, le=2)
    reply_tokens: int = Field(2048, ge=1)
    algorithm: Literal["dapo", "grpo"] = "dapo"
    resamples: int = Field(3, ge=0)
    """The most further rounds of prompts, in place of groups whose rewards are equal."""
    overlong_filter: bool = True
    """A reply that is cut off stays out of the loss."""
    overlong_tokens: int = Field(0, ge=0)
    updates: int = Field(1, ge=1)
    """With one step's replies. The clip acts from the second."""
    clip_low: float = Field(0.2, gt=0, lt=1)
    clip_high: float = Field(0.28, gt=0)
    kl_weight: float = Field(0.04, ge=0)
    correction_cap: float = Field(2, ge=1)
    max_engine_gap: float = Field(0.15, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _grpo_defaults(cls, values: Any) -> Any:
        return _GRPO | values if isinstance(values, dict) and values.get("algorithm") == "grpo" else values

    @model_validator(mode="after")
    def _penalty_fits(self) -> Self:
        if self.overlong_tokens > self.reply_tokens:
            raise ValueError("overlong_tokens must not be over reply_tokens")
        return self


AnyTrainSettings = SftSettings | OpdSettings | RlSettings


class PlacementSettings(Settings):
    gpus: int | None = Field(None, ge=1)
    """To plan for, on a cluster that grows. By default, those that it has."""
    share_gpus: bool = False
    """Every GPU holds a worker, a copy of each teacher and vLLM."""
    vllm_actors: int | None = Field(None, ge=1)
    wait_seconds: float = Field(600, ge=1)
    """For a cluster to have room."""
