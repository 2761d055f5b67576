"""Stock vLLM, with its own audio encoder, runs an exported adapter on its merged base."""

import os
import sys
from pathlib import Path

import torch

import sc_ray
from sc_ray.data.audio import RATE
from sc_ray.model.forward import Branch
from sc_ray.model.vllm_host import ENVIRONMENT, ON_CPU
from tests.stock import PAIRS, logprobs_of, prompts_of, two_stage_judge


@torch.no_grad()
def main(base, folder):
    os.environ.update(ENVIRONMENT)
    from vllm import LLM, SamplingParams
    from vllm.lora.request import LoRARequest

    thinker, out = two_stage_judge(base, folder / "judge"), folder / "out"
    sc_ray.export(folder / "judge", out, adapter=True)
    limits = {"audio": 2, "image": 0, "video": 0}
    llm = LLM(
        str(out / "base"),
        dtype="float32",
        enable_lora=True,
        limit_mm_per_prompt=limits,
        skip_mm_profiling=True,
        **ON_CPU,
    )
    [prompt] = prompts_of(thinker, PAIRS[:1])
    ids, audio = prompt.system + prompt.ids, thinker.model.config.audio_token_id
    request = {
        "prompt_token_ids": [token for at, token in enumerate(ids) if not token == audio == ids[at - 1]],
        "multi_modal_data": {"audio": [(clip.samples(), RATE) for clip in PAIRS[0].clips.values()]},
    }

    def gap(adapter):
        [output] = llm.generate(
            request, SamplingParams(seed=0, max_tokens=8, logprobs=0), lora_request=adapter
        )
        [reply] = output.outputs
        assert output.prompt_token_ids == ids
        theirs = [step[token].logprob for token, step in zip(reply.token_ids, reply.logprobs, strict=True)]
        return (
            (logprobs_of(thinker, [Branch(prompt, [list(reply.token_ids)])]) - torch.tensor(theirs))
            .abs()
            .max()
        )

    gaps = gap(LoRARequest("judge", 1, str(out))), gap(None)
    assert gaps[0] < 0.03 < gaps[1], gaps  # An export is in bfloat16.


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
