"""Two vLLM actors on two nodes follow a trainer through an earlier stage, four swaps and steps of RL."""

import itertools
import os
import sys
from pathlib import Path

import pytest
import ray
import torch

from benchmarks.steps import join
from sc_ray.model.adapter import Adapter, load_merged
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.forward import Branch
from sc_ray.model.generation import Decoding, Draw
from sc_ray.model.settings import GenerationSettings
from sc_ray.model.vllm_actors import vllm_actors
from sc_ray.model.vllm_engine import VllmEngine
from sc_ray.runtime.actors import Site
from sc_ray.runtime.cluster import Seats, cluster
from sc_ray.training.rl import Reinforcement
from tests.island import add_node
from tests.jobs import CPU, rl_job, sampler_of, train_guesser
from tests.placed import inside
from tests.stock import EVERYTHING, INSTRUCTIONS, PAIRS, SYSTEM, logprobs_of, prompts_of, tuned

RANK = 24  # Above vLLM's default limit, and not one of its sizes.
HOT = 2  # At a temperature of 1, any adapter is sure of how a reply begins.
LONG = SYSTEM * 30  # Longer than a block of vLLM's prefix cache.


def gap(engine, thinker, trainer):
    """Between the engine's log-probabilities of its own samples and the `trainer`'s."""
    pairs = [*PAIRS, *PAIRS[:2]]
    draws = [Draw(HOT, seed) for seed in range(len(pairs))]
    generations = engine.generate(prompts_of(thinker, pairs, LONG), Decoding(max_tokens=16), draws)
    theirs = [
        step[token]
        for item in generations
        for token, step in zip(item.tokens, item.alternatives, strict=True)
    ]
    branches = [
        Branch(p, [item.tokens])
        for p, item in zip(prompts_of(trainer, pairs, LONG), generations, strict=True)
    ]
    return (logprobs_of(trainer, branches, HOT) - torch.tensor(theirs)).abs().max()


@torch.no_grad()
def swap_and_compare(actors, weights):
    earlier = load_merged(weights, torch.float32, CPU)
    assert gap(VllmEngine(earlier, actors), earlier, earlier) < 1e-3
    for seed, modules in enumerate([{}, {}, {"train_language": False}, EVERYTHING]):
        thinker, adapter = tuned(weights, seed, lora_rank=RANK, **modules)
        engine = VllmEngine(thinker, actors)
        assert gap(engine, thinker, thinker) > 0.01  # It still has the last adapter.
        actors.swap(Adapter.of(adapter, weights.base))
        assert gap(engine, thinker, thinker) < 1e-3

    for prose in (True, False):
        decoding, prompts = Decoding(INSTRUCTIONS.grammar(prose), is_form=not prose), prompts_of(thinker)
        both = (each.generate(prompts, decoding) for each in (engine, BatchedEngine(thinker)))
        for ours, expected in zip(*both, strict=True):
            assert ours.tokens == expected.tokens
            for token, step, other in zip(ours.tokens, ours.alternatives, expected.alternatives, strict=True):
                assert step[token] == pytest.approx(other[token], abs=2e-3)


def doom(actor):
    """It dies at the third token of its next rollout."""
    engine, calls = actor._held._host._llm.llm_engine, itertools.count()
    step = engine.step
    engine.step = lambda: os._exit(1) if next(calls) == 2 else step()


def reinforce_while_an_actor_dies(actors, job):
    def steps(doomed):
        objective = Reinforcement(sampler_of(job, actors))
        for step in (1, 2, 3):
            if step == doomed:
                ray.get(actors.pool.handles[0].__ray_call__.remote(doom))
            row = objective.step(step, job.lessons, 3e-4)
            yield {key: value for key, value in row.items() if "seconds" not in key}

    calm, pids = list(steps(None)), inside(actors.pool, lambda _: os.getpid())
    assert all(row["engine_gap"] < 1e-4 and row["updates"] for row in calm)
    assert calm[2]["kl"] > 1e-4  # An actor with stale weights would be further off than that gap.
    assert list(steps(2)) == [pytest.approx(row, abs=1e-4, rel=1e-3) for row in calm]
    assert inside(actors.pool, lambda _: os.getpid())[0] != pids[0]


def main(base, folder):
    node = add_node("--num-cpus=1", "--num-gpus=1")  # Declared, so that each node gets one actor.
    join(0, 1, folder)
    weights = train_guesser(folder / "sft", base)
    with (
        cluster(),
        vllm_actors(Seats((0, 1), 1), Site(None, 1, 60), weights, RANK, GenerationSettings()) as actors,
    ):
        assert len(set(inside(actors.pool, lambda _: ray.get_runtime_context().get_node_id()))) == 2
        swap_and_compare(actors, weights)
        reinforce_while_an_actor_dies(actors, rl_job(folder / "rl", weights, temperature=0.9, completions=8))
    node.terminate()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
