"""What does RL with each reward do to a judge, on dev pairs that no training has seen?"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from benchmarks.steps import join
from sc_ray.data.pairs import pairs_of
from sc_ray.data.study import Study, read_study
from sc_ray.evaluation import tallies
from sc_ray.judges.instructions import Instructions
from sc_ray.judges.labels import Example, read_labels
from sc_ray.judges.saved import read_trained
from sc_ray.model.base import Weights
from sc_ray.model.ears import Ears
from sc_ray.model.prompts import Prompter
from sc_ray.recipe.config import load_config
from sc_ray.rubric.reply import Reply
from sc_ray.rubric.rubric import CHOICES, OVERALL, Rubric
from sc_ray.runtime.store import Store
from sc_ray.runtime.weights import default_device
from sc_ray.training import loop
from sc_ray.training.job import Job
from sc_ray.training.learner import Learner
from sc_ray.training.lessons import chosen, whole_lesson
from sc_ray.training.sampler import Sampler
from sc_ray.training.settings import RlSettings


def rewards(
    run: Path,
    *,
    config: str,
    pairs: str,
    votes: str,
    overrides: tuple[str, ...] = (),
    kinds: tuple[str, ...] = ("gated", "tie_aware"),
    seeds: tuple[int, ...] = (42, 123, 456),
) -> None:
    """Trains on from the run's SFT judge with the config's `rl`, and judges dev with verdicts only.

    The reward is that of sampled replies to at most 100 dev pairs, against the listeners' majority.
    """
    (card, weights), dev = read_trained(run / "sft" / "judge"), read_study(pairs, votes).dev()
    instructions = Instructions(**dict(card) | {"has_summary": False, "has_rationales": False})
    labels, unseen = read_labels(run / "label" / "labels.jsonl", card.rubric), _majorities(dev, card.rubric)

    def reward(weights: Weights, settings: RlSettings) -> float:
        lessons = [whole_lesson(example, card.rubric, settings) for example in chosen(unseen, 1, 100)]
        once = settings.model_copy(update={"batch_size": len(lessons), "resamples": 0, "completions": 4})
        learner = Learner(weights, once, 0, default_device())
        prompter = Prompter(learner.thinker, Ears(learner.thinker, Store.default()), card.system_prompt)
        groups = Sampler(learner, prompter, instructions, once, None).groups(0, lessons)
        return fmean(sample.reward for group in groups for sample in group.samples)

    with tempfile.TemporaryDirectory() as folder:
        join(0, 1, Path(folder))
        job = Job(
            "rl", weights, instructions, [], pairs_of(dev.pairs), dev.votes, None, Store.default(), "", ""
        )
        for kind in kinds:
            settings = load_config(config, [*overrides, f"rl.reward={kind}", "rl.evaluations=1"]).rl
            examples = chosen(labels, settings.fraction, settings.prompts)
            job = replace(job, lessons=[whole_lesson(example, card.rubric, settings) for example in examples])
            _show(kind, None, card.verdicts_only_dev, reward(weights, settings))
            for seed in seeds:
                seeded, out = settings.model_copy(update={"seed": seed}), f"{folder}/{kind}-{seed}"
                loop.train(replace(job, settings=seeded, folder=out), default_device(), lambda _: None)
                after, trained = read_trained(f"{out}/judge")
                _show(kind, seed, after.dev, reward(trained, settings))


def _majorities(dev: Study, rubric: Rubric) -> list[Example]:
    """The pairs that have one on every dimension, and a winner."""
    gold = tallies.majorities(tallies.vote_counts(dev.votes)).pivot(index="pair_id", columns="dimension").gold
    gold = gold[gold[OVERALL] != tallies.TIE].dropna().astype(int).map(CHOICES.__getitem__)
    return [
        Example(pair, Reply("", dict.fromkeys(rubric.names, ""), gold.loc[pair.pair_id].to_dict()))
        for pair in pairs_of(dev.pairs)
        if pair.pair_id in gold.index
    ]


def _show(kind: str, seed: int | None, dev, reward: float) -> None:
    figures = dev.model_dump(include={"overall_accuracy", "dimension_macro_f1", "tie_mae"})
    print(json.dumps({"kind": kind, "seed": seed, "reward": reward} | figures), flush=True)
