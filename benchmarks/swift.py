"""ms-swift, the paper's trainer, as a baseline. It needs an environment of its own."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import torch

from benchmarks.shapes import Work
from benchmarks.steps import Steps, peak_gigabytes
from sc_ray.rubric.prompt import user_turn
from sc_ray.runtime.store import local_cache
from sc_ray.runtime.weights import default_device, fast_dtype
from sc_ray.training.settings import RlSettings, SftSettings, TrainSettings

NAME = "ms-swift 4.6.0"
_PACKAGES = [
    "torch==2.13.0",
    "ms-swift==4.6.0",
    "peft<0.21",
    "torchvision",
    "qwen-omni-utils",
    "librosa",
    "msgspec",
]
_ENVIRONMENT = {"USE_HF": "1", "ENABLE_AUDIO_OUTPUT": "0", "HF_HUB_OFFLINE": "1"}
_REWARD = """
from swift.rewards import ORM, orms

class Parity(ORM):
    def __call__(self, completions, **_):
        return [float(number % 2) for number in range(len(completions))]

orms["parity"] = Parity
"""


def python() -> Path:
    """`SWIFT_PYTHON` names an interpreter that has ms-swift, on a machine that cannot install it."""
    if given := os.environ.get("SWIFT_PYTHON"):
        return Path(given)
    folder = Path(local_cache(), "benchmarks", "ms-swift")
    if not (ready := folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *_PACKAGES], check=True)
        # PyPI's torchvision is built for CUDA. Beside a CPU torch it imports only if this is empty.
        next(folder.glob("lib/*/site-packages/torchvision/_meta_registrations.py")).write_text("")
        ready.touch()
    return folder / "bin" / "python"


def sft(
    model: Path, work: Work, settings: SftSettings, at_once: int, folder: Path, extra: list[str]
) -> Steps:
    options = {"model": model, "gradient_accumulation_steps": settings.batch_size // at_once}
    return _train(
        "sft", _rows(work), settings, options | {"per_device_train_batch_size": at_once}, folder, extra
    )


def grpo(
    model: Path, work: Work, settings: RlSettings, at_once: int, folder: Path, extra: list[str]
) -> Steps:
    """Without vLLM, as ours is timed. It generates all of a step's replies in one batch."""
    (folder / "reward.py").write_text(_REWARD)
    replies = settings.batch_size * settings.completions
    options = {
        "model": model,
        "rlhf_type": "grpo",
        "external_plugins": folder / "reward.py",
        "reward_funcs": "parity",
        "per_device_train_batch_size": at_once,
        "gradient_accumulation_steps": replies // at_once,
        "num_generations": settings.completions,
        "max_completion_length": settings.reply_tokens,
        "temperature": settings.temperature,
        "top_k": -1,
        "top_p": 1,
        "beta": settings.kl_weight,
    }
    rows = [row | {"messages": row["messages"][:-1]} for row in _rows(work)]
    return _train("rlhf", rows, settings, options, folder, extra)


def _train(
    command: str, data: list[dict], settings: TrainSettings, options: dict, folder: Path, extra: list[str]
) -> Steps:
    (folder / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in data))
    precision = str(fast_dtype(default_device())).removeprefix("torch.")
    options |= {
        "model_type": "qwen2_5_omni",
        "template": "qwen2_5_omni",
        "check_model": False,
        "dataset": folder / "data.jsonl",
        "dataset_shuffle": False,
        "train_dataloader_shuffle": False,
        "output_dir": folder / "out",
        "add_version": False,
        "use_cpu": not torch.cuda.is_available(),
        "num_train_epochs": 1,
        "max_length": 5120,
        "learning_rate": settings.learning_rate,
        "lr_scheduler_type": "constant",
        "weight_decay": settings.weight_decay,
        **settings.model_dump(include={"lora_rank", "lora_alpha", "lora_dropout", "gradient_checkpointing"}),
        "torch_dtype": precision,
        "lora_dtype": precision,
        "bf16": precision == "bfloat16",
        "fp16": False,
        "attn_impl": "sdpa",
        "dataloader_num_workers": 4 * torch.cuda.is_available(),
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
    }
    arguments = [word for key, value in options.items() for word in (f"--{key}", str(value))]
    words = [python(), "-m", f"swift.cli.{command}", *arguments, *extra]
    gigabytes = peak_gigabytes(words, os.environ | _ENVIRONMENT, folder / "log.txt")
    rows = [row for row in map(json.loads, (folder / "out" / "logging.jsonl").open()) if "loss" in row]
    ends = [0, *(row["train_speed(s/it)"] * step for step, row in enumerate(rows, 1))]
    steps = [
        {"seconds": end - start, "loss": row["loss"], "gradient_norm": row["grad_norm"]}
        | ({"gpu_gigabytes": row["memory(GiB)"] * 2**30 / 1e9} if torch.cuda.is_available() else {})
        | ({"reply_tokens": row["completions/mean_length"]} if command == "rlhf" else {})
        for row, (start, end) in zip(rows, pairwise(ends), strict=True)
    ]
    return Steps(steps, gigabytes)


def _rows(work: Work) -> list[dict[str, object]]:
    rows = []
    for pair, reply in zip(work.pairs, work.replies, strict=True):
        parts = user_turn(pair.clips, pair.texts)
        user = "".join(part if isinstance(part, str) else "<audio>" for part in parts)
        turns = {"system": work.system, "user": user, "assistant": reply}
        messages = [{"role": role, "content": text} for role, text in turns.items()]
        rows.append(
            {"messages": messages, "audios": [part.source for part in parts if not isinstance(part, str)]}
        )
    return rows
