"""Two vLLM actors on two nodes follow a trainer through an earlier stage and four swaps."""

import sys

import pytest
import ray
import torch

from sc_ray.model.adapter import Adapter
from sc_ray.model.base import Weights
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.forward import Branch
from sc_ray.model.generation import Decoding, Draw
from sc_ray.model.settings import GenerationSettings
from sc_ray.model.vllm_actors import vllm_actors
from sc_ray.model.vllm_engine import VllmEngine
from sc_ray.runtime.actors import Site
from sc_ray.runtime.cluster import Seats, cluster
from tests.island import add_node
from tests.stock import EVERYTHING, INSTRUCTIONS, PAIRS, SYSTEM, logprobs_of, prompts_of, tuned

RANK = 24  # Above vLLM's default limit, and not one of its sizes.
LONG = SYSTEM * 30  # Longer than a block of vLLM's prefix cache.


def gap(engine, thinker, trainer):
    """Between the engine's log-probabilities of its own samples and the `trainer`'s."""
    pairs = [*PAIRS, *PAIRS[:2]]
    draws = [Draw(1, seed) for seed in range(len(pairs))]
    generations = engine.generate(prompts_of(thinker, pairs, LONG), Decoding(max_tokens=6), draws)
    theirs = [
        step[token]
        for item in generations
        for token, step in zip(item.tokens, item.alternatives, strict=True)
    ]
    branches = [
        Branch(p, [item.tokens])
        for p, item in zip(prompts_of(trainer, pairs, LONG), generations, strict=True)
    ]
    return (logprobs_of(trainer, branches) - torch.tensor(theirs)).abs().max()


@torch.no_grad()
def main(base):
    weights = Weights(base).then(Adapter.of(tuned(base, 9)[1], base).files())
    node = add_node("--num-cpus=1", "--num-gpus=1")  # Declared, so that each node gets one actor.
    with (
        cluster(),
        vllm_actors(Seats((0, 1), 1), Site(None, 1, 60), weights, RANK, GenerationSettings()) as actors,
    ):
        earlier = tuned(base, 9)[0]
        assert gap(VllmEngine(earlier, actors), earlier, earlier) < 1e-3
        nodes = [
            h.__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
            for h in actors.pool.handles
        ]
        assert len(set(ray.get(nodes))) == 2
        for seed, modules in enumerate([{}, {}, {"train_language": False}, EVERYTHING]):
            thinker, adapter = tuned(weights, seed, lora_rank=RANK, **modules)
            engine = VllmEngine(thinker, actors)
            assert gap(engine, thinker, thinker) > 0.01  # It still has the last adapter.
            actors.swap(Adapter.of(adapter, base))
            assert gap(engine, thinker, thinker) < 1e-3

        ray.kill(actors.pool.handles[0], no_restart=False)
        assert gap(engine, thinker, thinker) < 1e-3  # The restarted one has the latest adapter.

        for prose in (True, False):
            decoding, prompts = Decoding(INSTRUCTIONS.grammar(prose), is_form=not prose), prompts_of(thinker)
            both = (each.generate(prompts, decoding) for each in (engine, BatchedEngine(thinker)))
            for ours, expected in zip(*both, strict=True):
                assert ours.tokens == expected.tokens
                for token, step, other in zip(
                    ours.tokens, ours.alternatives, expected.alternatives, strict=True
                ):
                    assert step[token] == pytest.approx(other[token], abs=2e-3)
    node.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
