"""The hosted judge, which compares pairs and scores single recordings."""

from collections.abc import Sequence
from functools import partial

from sc_ray.data.pairs import Pair, hash_clips
from sc_ray.judges.hosted.asker import Answer, Asker
from sc_ray.judges.hosted.client import Client, Row
from sc_ray.judges.hosted.endpoint import Endpoint
from sc_ray.judges.hosted.parts import scorecard, turn_about
from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.judges.judge import Judge, Judgment, Sampling, Verdict
from sc_ray.judges.profile import Profile, version_of
from sc_ray.judges.scoring import Scorecard
from sc_ray.judges.voting import vote
from sc_ray.measures.measurer import analyser
from sc_ray.measures.pauses import SPEECH
from sc_ray.measures.survey import Surveyed
from sc_ray.rubric.prompt import hints_text, system_prompt, user_turn
from sc_ray.rubric.reply import parse_reply
from sc_ray.rubric.rubric import Rubric, paper_rubric
from sc_ray.rubric.scales import ScaledRubric, call_rubric, parse_ratings, scoring_prompt
from sc_ray.runtime.errors import UserError


class HostedJudge(Judge):
    def __init__(
        self,
        endpoint: Endpoint,
        rubric: Rubric | ScaledRubric | None,
        settings: HostedSettings,
        bill: Usage,
        samples: int = 1,
    ) -> None:
        """`rubric` replaces the shipped one of its kind. Judges that share a `bill` share `max_cost`."""
        self.name, self.bill = endpoint.name, bill
        self.rubric = rubric if isinstance(rubric, Rubric) else paper_rubric()
        self._scales = scales = rubric if isinstance(rubric, ScaledRubric) else call_rubric()
        self._endpoint, self._settings, self._samples = endpoint, settings, samples
        comparer = Asker(endpoint, settings, system_prompt(self.rubric), partial(parse_reply, self.rubric))
        scorer = Asker(endpoint, settings, scoring_prompt(scales), partial(parse_ratings, scales))
        self._comparer, self._scorer = Client(comparer, bill), Client(scorer, bill)
        if settings.max_cost and not comparer.prices:
            raise UserError(
                f"A cost limit needs prices. Add {endpoint.model} to hosted.prices in the config."
            )

    @staticmethod
    def require(judge: Judge) -> "HostedJudge":
        if not isinstance(judge, HostedJudge):
            raise UserError(
                f"--dry-run is for hosted judges. The {judge.name} judge runs here and costs nothing."
            )
        return judge

    @property
    def profile(self) -> Profile:
        asked = [self._endpoint.identity, self._settings.temperature, self._samples]
        version = version_of(self.rubric, self._scales.model_dump(), asked)
        return Profile(
            name=self.name, kind="hosted", version=version, rubric=self.rubric, scales=self._scales
        )

    def sampled(self, sampling: Sampling) -> "HostedJudge":
        settings = self._settings.model_copy(update={"temperature": sampling.temperature})
        return HostedJudge(self._endpoint, self.rubric, settings, self.bill, sampling.samples)

    def warm_up(self) -> None:
        self._endpoint.sdk()
        analyser(SPEECH.name)

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return list(map(self._judgment, self._comparer.answers(self._rows(pairs), as_stage=False)))

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return list(map(self._judgment, self._comparer.answers(self._rows(pairs), as_stage=True)))

    def estimate(self, pairs: Sequence[Pair]) -> Usage:
        return self._comparer.estimate(self._rows(pairs))

    @property
    def scales(self) -> ScaledRubric:
        return self._scales

    def rate(self, calls: Sequence[Surveyed], as_stage: bool, run: int) -> list[Scorecard]:
        answers = self._scorer.answers([self._parts(call, run) for call in calls], as_stage)
        return [
            scorecard(self._scales, call.talk.parts(self._settings.part_seconds), own)
            for call, own in zip(calls, answers, strict=True)
        ]

    def estimate_scoring(self, calls: Sequence[Surveyed], runs: int) -> Usage:
        return self._scorer.estimate([self._parts(call, run) for call in calls for run in range(runs)])

    def _parts(self, call: Surveyed, run: int) -> Row:
        parts = call.talk.parts(self._settings.part_seconds)
        return [(turn_about(call, times, len(parts) > 1), run) for times in parts]

    def _rows(self, pairs: Sequence[Pair]) -> list[Row]:
        hash_clips(pairs)
        turns = (user_turn(pair.clips, pair.texts, hints_text(self.rubric, pair.hints)) for pair in pairs)
        return [[(turn, sample) for sample in range(self._samples)] for turn in turns]

    def _judgment(self, answers: list[Answer]) -> Judgment:
        """One reply has no probabilities, so its verdicts have all of it."""
        judgments = []
        for answer in answers:
            if answer.error:
                judgments.append(Judgment(error=answer.error))
                continue
            reply = parse_reply(self.rubric, answer.reply)
            verdicts = {
                name: Verdict(
                    verdict=choice,
                    p_a=choice == "A",
                    p_tie=choice == "Tie",
                    p_b=choice == "B",
                    rationale=reply.evidence[name],
                )
                for name, choice in reply.verdicts.items()
            }
            judgments.append(Judgment(verdicts=verdicts, summary=reply.summary))
        return vote(judgments)
