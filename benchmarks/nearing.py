"""Does distillation move a student towards its teacher, on pairs that it does not train on?"""

import json
import tempfile
from pathlib import Path

import torch

from benchmarks.steps import lone_learner
from sc_ray.data.pairs import pairs_of, read_pairs
from sc_ray.judges.saved import read_trained
from sc_ray.runtime.shards import shards_of
from sc_ray.runtime.store import Store
from sc_ray.training.job import TeacherModel
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import OpdSettings


def nearing(
    teacher: str, *, pairs: str, student: str = "small", steps: int = 30, reply_tokens: int = 48
) -> None:
    """The teacher is a trained judge, without briefs. The divergence is taken on 16 dev pairs."""
    from sc_ray.model.ears import Ears
    from sc_ray.model.forward import Trunk
    from sc_ray.model.prompts import Prompter
    from sc_ray.training.opd import Distillation
    from sc_ray.training.rollouts import rollouts
    from sc_ray.training.teacher import LoadedTeacher

    table, (card, weights) = read_pairs(pairs), read_trained(teacher)
    train, dev = (
        [Lesson(pair, {}) for pair in pairs_of(table[table.split == split].sample(count, random_state=0))]
        for split, count in (("train", 4 * steps), ("dev", 16))
    )
    settings = OpdSettings(
        lora_rank=16, lora_alpha=32, lora_dropout=0, gradient_checkpointing=False, reply_tokens=reply_tokens
    )
    with tempfile.TemporaryDirectory() as folder:
        learner, store = lone_learner(student, settings, Path(folder)), Store(folder)
        loaded = LoadedTeacher(TeacherModel(teacher, weights, card, False), student, settings, store)
        prompter = Prompter(learner.thinker, Ears(learner.thinker, store), card.system_prompt)
        objective = Distillation(learner, prompter, card, settings, [loaded], None)

        @torch.no_grad()
        def divergence() -> float:
            prompts = [prompter.prompt(card.shown(lesson.pair)) for lesson in dev]
            replies = [item.tokens for item in rollouts(learner, None, prompts, reply_tokens)]
            trunk = Trunk.grow(learner.thinker, prompts[0].system)
            return float(objective.loss(trunk, objective.taught(dev, prompts, replies))) / len(dev)

        before = divergence()
        for step, batch in enumerate(shards_of(train, 4), 1):
            print(f"Step {step}: {objective.step(step, batch, 5e-4)['loss']:.3f}", flush=True)
        print(json.dumps({"before": before, "after": divergence()}))
