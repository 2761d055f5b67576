"""vLLM in this process. It holds the language model alone, and gets audio as finished embeddings.

So the audio path is always ours, with its trained weights and its cache. vLLM's prefix cache hashes the
embeddings, which keeps clips of equal length apart.
"""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

import torch
from torch import Tensor

from sc_ray.model.adapter import Adapter
from sc_ray.model.base import Weights, base_folder
from sc_ray.model.export import write_adapter, write_merged
from sc_ray.model.generation import ALTERNATIVES, Draw, Generation
from sc_ray.model.settings import GenerationSettings
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.scratch import Scratch
from sc_ray.runtime.weights import default_device, judging_dtype

# Left alone, vLLM reports its usage, looks up this machine's address, and starts more processes.
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_LOGGING_LEVEL": "ERROR",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
}
ON_CPU = {"enforce_eager": True, "kv_cache_memory_bytes": 2**30}


@dataclass(frozen=True)
class Request:
    ids: list[int]
    audio_at: list[int]
    audio: Tensor
    """The embeddings for the places `audio_at`."""
    max_tokens: int
    end: int
    draw: Draw | None
    grammar: str = ""
    allowed: list[int] | None = None


def is_built_for(device: torch.device) -> bool:
    os.environ.update(ENVIRONMENT | os.environ)
    from vllm.platforms import current_platform

    return current_platform.device_type == device.type


class VllmHost:
    def __init__(self, weights: Weights, lora_rank: int, settings: GenerationSettings) -> None:
        """The adapters of `weights` are merged. `swap` adds one more, of up to `lora_rank`; 0 for none."""
        if not is_built_for(device := default_device()):
            raise UserError(
                f"The installed vLLM does not run on this {device.type}. Use the transformers engine."
            )
        from vllm import LLM
        from vllm.config.lora import MaxLoRARanks

        ranks = [rank for rank in get_args(MaxLoRARanks) if rank >= lora_rank]
        if not ranks:
            raise UserError(f"vLLM takes no LoRA rank as high as {lora_rank}. Use the transformers engine.")
        self._scratch = Scratch()
        self._version, self._lora = 0, None
        folder = base_folder(weights.base)
        self._dtype = judging_dtype(device)
        if weights.adapters:
            folder = self._scratch.path / "merged"
            write_merged(folder, weights.base, list(map(Adapter.read, weights.adapters)), self._dtype)
        self._llm = LLM(
            str(folder),
            dtype=self._dtype,
            language_model_only=True,
            enable_prompt_embeds=True,
            enable_prefix_caching=True,
            enable_lora=lora_rank > 0,
            max_lora_rank=min(ranks),
            generation_config="vllm",  # Not the checkpoint's sampling defaults.
            logprobs_mode="processed_logprobs",
            structured_outputs_config={"backend": "guidance"},
            use_tqdm_on_load=False,
            **(ON_CPU if device.type == "cpu" else {"gpu_memory_utilization": settings.gpu_memory_fraction}),
        )
        for shard in self._scratch.path.glob("merged/*.safetensors"):
            shard.unlink()  # They are loaded, and a killed actor would leave them behind.

    def swap(self, adapter: Adapter) -> None:
        """Use the language model's part of this adapter from now on."""
        from vllm.lora.request import LoRARequest

        if self._lora:
            self._llm.llm_engine.remove_lora(self._lora.lora_int_id)
            shutil.rmtree(self._lora.lora_path)
        # vLLM goes on with the old weights, or their cached prefixes, unless name, id and path are all new.
        self._version, self._lora = self._version + 1, None
        if (language := adapter.for_omni("")).weights:
            folder = self._scratch.path / (name := f"adapter-{self._version}")
            write_adapter(folder, language)
            self._lora = LoRARequest(name, self._version, str(folder))

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        # Replies to one prompt come with the same tensor, and share the much larger one made from it.
        keys = [(id(request.audio), *request.ids) for request in requests]
        prompts = {
            key: self._prompt(request) for key, request in dict(zip(keys, requests, strict=True)).items()
        }
        outputs = self._llm.generate(
            [prompts[key].copy() for key in keys],
            list(map(_sampling, requests)),
            lora_request=self._lora,
            use_tqdm=False,
        )
        return [
            Generation(
                list(reply.token_ids),
                [{token: entry.logprob for token, entry in step.items()} for step in reply.logprobs],
            )
            for [reply] in (output.outputs for output in outputs)
        ]

    def _prompt(self, request: Request) -> dict[str, Any]:
        embeddings = torch.zeros(len(request.ids), request.audio.shape[1], dtype=self._dtype)
        embeddings[request.audio_at] = request.audio.to(self._dtype)
        is_text = torch.ones(len(request.ids), dtype=torch.bool)
        is_text[request.audio_at] = False
        return {
            "prompt_token_ids": request.ids,
            "prompt_embeds": embeddings,
            "prompt_is_token_ids": is_text.tolist(),
        }


def _sampling(request: Request) -> Any:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    return SamplingParams(
        temperature=request.draw.temperature if request.draw else 0,
        seed=request.draw.seed if request.draw else None,
        max_tokens=request.max_tokens,
        stop_token_ids=[request.end],
        logprobs=ALTERNATIVES,
        allowed_token_ids=request.allowed,
        structured_outputs=StructuredOutputsParams(regex=request.grammar) if request.grammar else None,
        detokenize=False,
    )
