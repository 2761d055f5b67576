"""Sampling and rewarding groups of replies for RL. Every worker makes each call, and gets every group."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sc_ray.judges.instructions import Instructions
from sc_ray.model.generation import Decoding, Draw, Engine, Generation
from sc_ray.model.prompts import Prompt, Prompter
from sc_ray.model.vllm_engine import Host
from sc_ray.rubric.reply import readable_verdicts
from sc_ray.rubric.rubric import OVERALL
from sc_ray.training.group import gathered, share
from sc_ray.training.learner import Learner
from sc_ray.training.lessons import Lesson
from sc_ray.training.rewards import advantages, length_penalty, verdict_reward
from sc_ray.training.rollouts import rollout_engine
from sc_ray.training.settings import RlSettings


@dataclass(frozen=True)
class Sample:
    tokens: list[int]
    logprobs: list[float]
    """Of each token, by the engine that drew it."""
    reward: float
    has_ended: bool
    has_answer: bool


@dataclass(frozen=True)
class Group:
    lesson: Lesson
    samples: list[Sample]
    filters_overlong: bool

    @cached_property
    def scored(self) -> list[tuple[Sample, float]]:
        """The replies that enter the loss, with their advantages. A filtered one still sets the baseline."""
        pairs = zip(self.samples, advantages([sample.reward for sample in self.samples]), strict=True)
        return [pair for pair in pairs if pair[0].has_ended or not self.filters_overlong]

    @property
    def is_usable(self) -> bool:
        return any(advantage for _, advantage in self.scored)


@dataclass(frozen=True)
class Sampler:
    learner: Learner
    prompter: Prompter
    instructions: Instructions
    settings: RlSettings
    host: Host | None

    def prompt(self, lesson: Lesson) -> Prompt:
        return self.prompter.prompt(self.instructions.shown(lesson.pair), self.settings.reply_tokens)

    def groups(self, step: int, lessons: Sequence[Lesson]) -> list[Group]:
        """One for each of the first `batch_size` lessons, then for more until that many are usable."""
        engine, size = rollout_engine(self.learner, self.host), self.settings.batch_size
        groups, count = list[Group](), size
        for _ in range(1 + self.settings.resamples):
            if numbered := list(enumerate(lessons))[len(groups) : len(groups) + count]:
                groups += self._sampled(engine, step, numbered)
            usable = sum(group.is_usable for group in groups)
            # As many as should fill the batch, at the yield so far.
            count = min(size, math.ceil((size - usable) * len(groups) / usable)) if usable else size
            if count <= 0:
                break
        return groups

    def sample(self, lesson: Lesson, generation: Generation) -> Sample:
        thinker, rubric, tokens = self.learner.thinker, self.instructions.rubric, generation.tokens
        given = readable_verdicts(rubric, b"".join(map(thinker.spell, tokens)).decode(errors="replace"))
        reward = verdict_reward(given, readable_verdicts(rubric, lesson.label), self.settings)
        return Sample(
            tokens,
            [step[token] for token, step in zip(tokens, generation.alternatives, strict=True)],
            reward - length_penalty(len(tokens), self.settings),
            has_ended=tokens[-1] == thinker.vocabulary.eos_token,
            has_answer=OVERALL in given,
        )

    def _sampled(self, engine: Engine, step: int, numbered: list[tuple[int, Lesson]]) -> list[Group]:
        """A reply's seed depends on its place in the step, not on the worker or the actor that draws it."""
        settings, mine = self.settings, share(numbered)
        prompts, draws = list[Prompt](), list[Draw]()
        for number, lesson in mine:
            random = np.random.default_rng([self.learner.seed, step, number])
            prompts += [self.prompt(lesson)] * settings.completions
            draws += [
                Draw(settings.temperature, int(random.integers(2**62))) for _ in range(settings.completions)
            ]
        written = iter(engine.generate(prompts, Decoding(max_tokens=settings.reply_tokens), draws))
        samples = gathered(
            {
                n: [self.sample(lesson, next(written)) for _ in range(settings.completions)]
                for n, lesson in mine
            }
        )
        return [Group(lesson, samples[number], settings.overlong_filter) for number, lesson in numbered]
