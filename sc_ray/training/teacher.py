"""A frozen teacher, which reads a student's replies after a prompt of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from sc_ray.model.adapter import load_merged
from sc_ray.model.ears import Ears
from sc_ray.model.forward import Branch, Trunk, reply_states, trees
from sc_ray.model.prompts import Prompt, Prompter
from sc_ray.model.vocabulary import MISSING, aligned
from sc_ray.rubric.prompt import brief_text
from sc_ray.runtime.errors import fault_of
from sc_ray.runtime.store import Store
from sc_ray.runtime.weights import default_device
from sc_ray.training.divergence import Head
from sc_ray.training.hardware import dtype_of, tokens_per_forward
from sc_ray.training.job import TeacherModel
from sc_ray.training.lessons import Lesson
from sc_ray.training.settings import OpdSettings


@dataclass(frozen=True)
class Attempt:
    lesson: Lesson
    reply: list[int]
    """In the student's tokens."""


class Teacher(Protocol):
    def head(self) -> Head: ...

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        """Why it cannot teach each, or an empty text."""

    def states(self, attempts: Sequence[Attempt]) -> list[Tensor]:
        """For each reply, the hidden state that predicts each token."""


class LoadedTeacher:
    def __init__(self, model: TeacherModel, student_base: str, settings: OpdSettings, store: Store) -> None:
        device = default_device()
        self._model, self._room = model, settings.reply_tokens
        self._own_tokens = aligned(student_base, model.weights.base)
        self._tokens_per_forward = tokens_per_forward(settings, device)
        self._thinker = load_merged(model.weights, dtype_of(settings, device), device)
        self._prompter = Prompter(self._thinker, Ears(self._thinker, store), model.instructions.system_prompt)
        self._trunk: Trunk | None = None

    def head(self) -> Head:
        weight, rows = self._thinker.model.lm_head.weight.cpu(), torch.tensor(self._own_tokens)
        return Head(weight[rows], weight.new_zeros(len(rows)).masked_fill_(rows == MISSING, -torch.inf))

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        faults = [fault_of(self._prompt, lesson) for lesson in lessons]
        return [fault and f"For the teacher {self._model.name}: {fault}" for fault in faults]

    @torch.no_grad()
    def states(self, attempts: Sequence[Attempt]) -> list[Tensor]:
        branches = [
            Branch(self._prompt(item.lesson), [[self._own_tokens[token] for token in item.reply]])
            for item in attempts
        ]
        states: list[Tensor] = []
        for tree in trees(branches, self._tokens_per_forward):
            self._trunk = self._trunk or Trunk.grow(self._thinker, tree[0].prompt.system)
            parts = reply_states(self._trunk, tree).cpu().split([branch.reply_tokens for branch in tree])
            states += map(torch.clone, parts)  # A view would be sent with its whole tensor.
        return states

    def _prompt(self, lesson: Lesson) -> Prompt:
        brief = brief_text(lesson.label) if self._model.privileged else ""
        return self._prompter.prompt(self._model.instructions.shown(lesson.pair), self._room, brief)
