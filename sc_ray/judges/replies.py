"""Judging with a loaded thinker: prompt, generate under the grammar, parse, and read off probabilities."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judgment, Sampling, Verdict
from sc_ray.judges.trained import Instructions
from sc_ray.judges.voting import vote
from sc_ray.model.ears import Ears
from sc_ray.model.generation import Draw, Engine, Generation
from sc_ray.model.prompts import Prompter
from sc_ray.model.thinker import Thinker
from sc_ray.rubric.reply import WORDS, parse_reply, reply_grammar, verdict_offsets
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import Store, fingerprint


class Replier:
    def __init__(self, thinker: Thinker, instructions: Instructions, store: Store | None = None) -> None:
        self._thinker, self._instructions = thinker, instructions
        self._grammar = reply_grammar(instructions.rubric, instructions.evidence_characters)
        self._engine = Engine(thinker)
        self._ears = Ears(thinker, store) if store else None

    def judge(self, pairs: Sequence[Pair], sampling: Sampling | None = None) -> list[Judgment]:
        # Without a store, what was heard is forgotten with the batch.
        prompter = Prompter(
            self._thinker, self._ears or Ears(self._thinker), self._instructions.system_prompt
        )
        judgments, prompts = {}, {}
        for number, pair in enumerate(pairs):
            try:
                prompts[number] = prompter.prompt(pair)
            except RowError as error:
                judgments[number] = Judgment(error=str(error))
        if sampling:
            for number, prompt in prompts.items():
                # Seeded by content, so that a rerun draws the same replies whatever else is in the table.
                seeds = [int(fingerprint(pairs[number].content(), n), 16) for n in range(sampling.samples)]
                draws = [Draw(sampling.temperature, np.random.default_rng(seed)) for seed in seeds]
                generations = self._engine.generate([prompt] * len(draws), self._grammar, draws)
                judgments[number] = vote(list(map(self._read, generations)))
        else:
            generations = self._engine.generate(list(prompts.values()), self._grammar)
            judgments.update(zip(prompts, map(self._read, generations), strict=True))
        return [judgments[number] for number in range(len(pairs))]

    def _read(self, generation: Generation) -> Judgment:
        rubric, spell = self._instructions.rubric, self._engine.spell
        pieces = [spell(token) for token in generation.tokens]
        text, starts = b"".join(pieces), [0, *accumulate(map(len, pieces))]
        try:
            reply = parse_reply(rubric, text.decode(errors="replace"))
        except RowError as error:
            return Judgment(error=f"The model's context ran out before its reply ended. {error}")
        verdicts = {}
        for name, offset in zip(rubric.names, verdict_offsets(text), strict=True):
            # The token that holds the verdict's first letter may also hold a bracket before it.
            step = bisect_right(starts, offset) - 1
            openings = [text[starts[step] : offset] + word[0].encode() for word in WORDS.values()]
            options = generation.alternatives[step].items()
            masses = [sum(p for token, p in options if spell(token).startswith(start)) for start in openings]
            p_a, p_tie, p_b = (mass / sum(masses) for mass in masses)
            verdicts[name] = Verdict(
                verdict=reply.verdicts[name], p_a=p_a, p_tie=p_tie, p_b=p_b, rationale=reply.evidence[name]
            )
        return Judgment(verdicts=verdicts, summary=reply.summary)
