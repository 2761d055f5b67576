"""Generating with a learner's weights as they are now. Every worker must make each of these calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.distributed as dist

from sc_ray.model.adapter import Adapter
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.generation import Decoding, Engine, Generation
from sc_ray.model.prompts import Prompt
from sc_ray.model.vllm_engine import Host, VllmEngine
from sc_ray.model.vllm_host import Request
from sc_ray.training.group import is_first, pooled
from sc_ray.training.learner import Learner


def current_engine(learner: Learner, host: Host | None) -> Engine:
    """With a `host`, vLLM writes the replies."""
    learner.thinker.model.eval()
    if not host:
        return BatchedEngine(learner.thinker)
    if is_first():
        host.swap(learner.snapshot())
    dist.barrier()
    return VllmEngine(learner.thinker, host)


def rollout_engine(learner: Learner, host: Host | None) -> Engine:
    """Every worker must also make each call of its `generate`."""
    return current_engine(learner, host and _OneBatch(host))


def rollouts(
    learner: Learner, host: Host | None, prompts: Sequence[Prompt], max_tokens: int
) -> list[Generation]:
    """A greedy reply to each prompt, under no grammar."""
    return rollout_engine(learner, host).generate(prompts, Decoding(max_tokens=max_tokens))


@dataclass(frozen=True)
class _OneBatch:
    """Joins the workers' requests. An actor would decode them one worker after another."""

    host: Host

    def swap(self, adapter: Adapter) -> None:
        self.host.swap(adapter)

    def generate(self, requests: Sequence[Request]) -> list[Generation]:
        return pooled(self.host.generate, requests)
