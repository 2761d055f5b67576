"""On-policy distillation: the student replies, and learns what its teachers would write at each token."""

import math
import time
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from sc_ray.data.tables import Record
from sc_ray.judges.instructions import Instructions
from sc_ray.model.forward import Branch, Trunk, reply_states
from sc_ray.model.prompts import Prompt, Prompter
from sc_ray.model.vllm_engine import Host
from sc_ray.rubric.reply import final_offset, parse_reply
from sc_ray.rubric.rubric import OVERALL
from sc_ray.runtime.errors import UserError, fault_of
from sc_ray.training.divergence import divergences
from sc_ray.training.group import means, share
from sc_ray.training.learner import Learner
from sc_ray.training.lessons import Lesson
from sc_ray.training.rollouts import rollouts
from sc_ray.training.settings import OpdSettings
from sc_ray.training.teacher import Attempt, Teacher

_DISJOINT = 0.999 * math.log(2)  # The divergence is at most log 2, where its gradient vanishes.


@dataclass(frozen=True, kw_only=True)
class Taught(Branch):
    """One reply, with each teacher's hidden states along it and that teacher's share in the loss."""

    states: Sequence[Tensor]
    shares: list[float]

    @property
    def units(self) -> int:
        return 1  # The paper takes the mean along a reply first, so long and short ones count the same.


class Distillation:
    def __init__(
        self,
        learner: Learner,
        prompter: Prompter,
        instructions: Instructions,
        settings: OpdSettings,
        teachers: Sequence[Teacher],
        host: Host | None,
    ) -> None:
        self._learner, self._prompter, self._instructions = learner, prompter, instructions
        self._settings, self._teachers, self._host = settings, teachers, host
        self._heads = [teacher.head().to(learner.thinker.model.device) for teacher in teachers]
        self._foreign = {int(token) for head in self._heads for token in head.bias_V.nonzero().cpu()}

    def faults(self, lessons: Sequence[Lesson]) -> list[str]:
        own = [fault_of(self._prompt, lesson) for lesson in lessons]
        everyone = zip(own, *(teacher.faults(lessons) for teacher in self._teachers), strict=True)
        return [next(filter(None, faults), "") for faults in everyone]

    def step(self, step: int, lessons: Sequence[Lesson], rate: float) -> Record:
        began, lessons = time.perf_counter(), share(lessons)
        prompts = list(map(self._prompt, lessons))
        generations = rollouts(self._learner, self._host, prompts, self._settings.reply_tokens)
        generated = time.perf_counter()
        branches = self.taught(lessons, prompts, [item.tokens for item in generations])
        seconds = {
            "seconds_generation": generated - began,
            "seconds_teachers": time.perf_counter() - generated,
        }
        figures = means(list(map(self._figures, branches)))
        update = self._learner.update(self.loss, branches, rate)
        if update["loss"] > _DISJOINT:
            raise UserError(
                f"At step {step} the student and its teachers have no likely token in common, so it cannot "
                "learn. Lower opd.learning_rate, or start from an SFT judge."
            )
        return update | figures | seconds

    def taught(
        self, lessons: Sequence[Lesson], prompts: Sequence[Prompt], replies: Sequence[list[int]]
    ) -> list[Taught]:
        attempts = list(map(Attempt, lessons, map(self._readable, replies)))
        first, *others = self._teachers
        with ThreadPoolExecutor() as threads:
            later = threads.map(lambda teacher: teacher.states(attempts), others)
            answers = [first.states(attempts), *later]
        return [
            Taught(prompt, [attempt.reply], states=states, shares=self._shares(attempt, states))
            for prompt, attempt, *states in zip(prompts, attempts, *answers, strict=True)
        ]

    def loss(self, trunk: Trunk, branches: Sequence[Taught]) -> Tensor:
        """The sum over the replies of each one's mean divergence."""
        device, head = trunk.thinker.model.device, trunk.thinker.model.lm_head.weight
        lengths = trunk.thinker.tensor([branch.reply_tokens for branch in branches])
        shares = torch.tensor([branch.shares for branch in branches], device=device)
        states = [torch.cat(parts).to(device) for parts in zip(*(b.states for b in branches), strict=True)]
        values = divergences(
            reply_states(trunk, branches),
            head,
            list(zip(states, self._heads, strict=True)),
            shares.repeat_interleave(lengths, dim=0),
            blended=self._settings.combine != "sum_jsd",
        )
        return (values / lengths.repeat_interleave(lengths)).sum()

    def _prompt(self, lesson: Lesson) -> Prompt:
        return self._prompter.prompt(self._instructions.shown(lesson.pair), self._settings.reply_tokens)

    def _readable(self, reply: list[int]) -> list[int]:
        """A reply ends at a control token that a teacher lacks, since that teacher cannot read on."""
        return reply[: next((at + 1 for at, token in enumerate(reply) if token in self._foreign), None)]

    def _shares(self, attempt: Attempt, states: Sequence[Tensor]) -> list[float]:
        is_gated = self._settings.combine == "correct_gated"
        used = self._correct(attempt, states) if is_gated else [True] * len(states)
        used[0] = used[0] or not any(used)
        return [is_used / sum(used) for is_used in used]

    def _correct(self, attempt: Attempt, states: Sequence[Tensor]) -> list[bool]:
        """Whether each teacher would write the label's answer where the student writes its final one."""
        spell = self._learner.thinker.spell
        pieces = list(map(spell, attempt.reply))
        text, starts = b"".join(pieces), [0, *accumulate(map(len, pieces))]
        if (offset := final_offset(text)) is None:
            return [False] * len(states)
        at = bisect_right(starts, offset) - 1
        verdict = parse_reply(self._instructions.rubric, attempt.lesson.label).verdicts[OVERALL]
        right = text[starts[at] : offset] + verdict.encode()  # The token may begin with a bracket.
        return [
            spell(int(head.logits(each[at : at + 1].to(head.bias_V.device)).argmax())).startswith(right)
            for head, each in zip(self._heads, states, strict=True)
        ]

    def _figures(self, branch: Taught) -> dict[str, float]:
        has_ended = branch.replies[0][-1] == self._learner.thinker.vocabulary.eos_token
        shares = {f"teacher_{number}_share": part for number, part in enumerate(branch.shares, 1)}
        return {"reply_tokens": branch.reply_tokens, "unfinished_replies": not has_ended} | shares
