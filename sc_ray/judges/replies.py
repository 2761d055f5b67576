"""Judging with a loaded model: prompt, generate under the grammar, parse, and read off probabilities."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp

from sc_ray.data.pairs import Pair
from sc_ray.judges.instructions import Instructions
from sc_ray.judges.judge import Judgment, Sampling, Verdict
from sc_ray.judges.voting import vote
from sc_ray.model.adapter import Adapter, load_merged
from sc_ray.model.base import Weights
from sc_ray.model.batched import BatchedEngine
from sc_ray.model.ears import Ears
from sc_ray.model.generation import Decoding, Draw, Engine, Generation
from sc_ray.model.prompts import Prompter
from sc_ray.model.settings import GenerationSettings
from sc_ray.model.thinker import Thinker
from sc_ray.model.vllm_engine import VllmEngine
from sc_ray.model.vllm_host import VllmHost, is_built_for
from sc_ray.rubric.reply import WORDS, parse_reply, verdict_offsets
from sc_ray.runtime.errors import RowError
from sc_ray.runtime.store import fingerprint
from sc_ray.runtime.weights import default_device, judging_dtype


@dataclass(frozen=True)
class Replier:
    thinker: Thinker
    engine: Engine
    instructions: Instructions
    ears: Ears | None = None
    """Without them, what was heard is forgotten with the batch."""

    @classmethod
    def load(
        cls, weights: Weights, instructions: Instructions, settings: GenerationSettings, for_long: bool
    ) -> "Replier":
        device = default_device()
        on_vllm = settings.uses_vllm(when_auto=for_long) and (
            settings.engine == "vllm" or is_built_for(device)
        )
        thinker = load_merged(weights, judging_dtype(device), device, only_ears=on_vllm)
        if not on_vllm:
            return cls(thinker, BatchedEngine(thinker), instructions)
        last = Adapter.read(weights.adapters[-1])
        host = VllmHost(weights.without_last(), last.config["r"], settings)
        host.swap(last)
        return cls(thinker, VllmEngine(thinker, host), instructions)

    def judge(
        self, pairs: Sequence[Pair], sampling: Sampling | None = None, prose: bool = True
    ) -> list[Judgment]:
        instructions = self.instructions
        decoding = Decoding(instructions.grammar(prose), is_form=not (prose and instructions.has_prose))
        prompter = Prompter(self.thinker, self.ears or Ears(self.thinker), instructions.system_prompt)
        judgments, prompts = {}, {}
        for number, pair in enumerate(pairs):
            try:
                prompts[number] = prompter.prompt(instructions.shown(pair))
            except RowError as error:
                judgments[number] = Judgment(error=str(error))
        if sampling:
            for number, prompt in prompts.items():
                # Seeded by content, so that a rerun draws the same replies whatever else is in the table.
                keys = (fingerprint(pairs[number].content(), n) for n in range(sampling.samples))
                draws = [Draw(sampling.temperature, int(key[:15], 16)) for key in keys]
                generations = self.engine.generate([prompt] * len(draws), decoding, draws)
                judgments[number] = vote(list(map(self._read, generations)))
        elif prompts:
            generations = self.engine.generate(list(prompts.values()), decoding)
            judgments.update(zip(prompts, map(self._read, generations), strict=True))
        return [judgments[number] for number in range(len(pairs))]

    def _read(self, generation: Generation) -> Judgment:
        rubric, pieces = self.instructions.rubric, list(map(self.thinker.spell, generation.tokens))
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
            options = [
                (self.thinker.spell(token), exp(value))
                for token, value in generation.alternatives[step].items()
            ]
            masses = [sum(p for piece, p in options if piece.startswith(start)) for start in openings]
            p_a, p_tie, p_b = (mass / sum(masses) for mass in masses)
            verdicts[name] = Verdict(
                verdict=reply.verdicts[name], p_a=p_a, p_tie=p_tie, p_b=p_b, rationale=reply.evidence[name]
            )
        return Judgment(verdicts=verdicts, summary=reply.summary)
