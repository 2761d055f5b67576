"""The hosted judge. It asks only for the replies that the store lacks, on Ray Data when there are many."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from sc_ray.data.pairs import Pair, hash_clips
from sc_ray.judges.hosted.asker import Answer, Asker, Question, Session, run_aside, wav_encoder
from sc_ray.judges.hosted.endpoint import Endpoint
from sc_ray.judges.hosted.gate import REPLIES, Gate
from sc_ray.judges.hosted.settings import HostedSettings, Usage
from sc_ray.judges.judge import Judge, Judgment, Sampling, Verdict
from sc_ray.judges.voting import vote
from sc_ray.rubric.reply import parse_reply
from sc_ray.rubric.rubric import Rubric
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.progress import note, progress
from sc_ray.runtime.shards import map_shards, shards_of, shared
from sc_ray.runtime.store import Store

# Fewer requests than this gain nothing from more processes.
_WORTH_RAY_REQUESTS = 500
_SHARD_ROUNDS = 8
"""A shard holds this many times as many pairs as may be asked at once."""

Asked = tuple[dict[str, Answer], tuple[Usage, str]]
"""The answers by key, and the gate's report."""
Ask = Callable[[list[Question], Store], Asked]


class HostedJudge(Judge):
    def __init__(
        self, endpoint: Endpoint, rubric: Rubric, settings: HostedSettings, bill: Usage, samples: int = 1
    ) -> None:
        """`bill` is added to. Judges that share it share `max_cost`."""
        self.name, self.rubric, self.bill = endpoint.name, rubric, bill
        self._asker, self._settings, self._samples = Asker(endpoint, rubric, settings), settings, samples
        if settings.max_cost and not self._asker.prices:
            raise UserError(
                f"A cost limit needs prices. Add {endpoint.model} to hosted.prices in the config."
            )

    def sampled(self, sampling: Sampling) -> "HostedJudge":
        settings = self._settings.model_copy(update={"temperature": sampling.temperature})
        return HostedJudge(self._asker.endpoint, self.rubric, settings, self.bill, sampling.samples)

    def warm_up(self) -> None:
        self._asker.endpoint.sdk()

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return self._judge(pairs, partial(self._ask_here, advance=lambda done: None))

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        def ask(questions: list[Question], store: Store) -> Asked:
            on_ray = has_cluster() or len(questions) >= _WORTH_RAY_REQUESTS
            with progress(f"Asking {self.name}", len(questions)) as advance:
                return (self._ask_on_ray if on_ray else self._ask_here)(questions, store, advance)

        judgments = self._judge(pairs, ask)
        note(f"Used so far: {self.bill}.")
        return judgments

    def estimate(self, pairs: Sequence[Pair]) -> Usage:
        """What `judge_many` would use if no request had to be repeated. Nothing is sent."""
        _, stored, questions = self._plan(pairs, Store.default())
        usage, encode = Usage(stored=len(stored)).priced(self._asker.prices), wav_encoder()
        for _, pair in questions:
            with suppress(RowError):
                request = self._asker.request(pair, encode)
                usage.add(self._asker.estimate(request, self._settings.expected_output_tokens))
        return usage

    def _plan(
        self, pairs: Sequence[Pair], store: Store
    ) -> tuple[list[list[str] | RowError], dict[str, Answer], list[Question]]:
        """Each pair's keys, the answers that are stored, and the distinct questions that are left."""
        hash_clips(pairs)
        keys: list[list[str] | RowError] = []
        wanted: dict[str, Pair] = {}
        for pair in pairs:
            try:
                keys.append(own := [self._asker.key(pair, sample) for sample in range(self._samples)])
                wanted.update(dict.fromkeys(own, pair))
            except RowError as error:
                keys.append(error)
        with ThreadPoolExecutor(8) as pool:
            found = zip(wanted, pool.map(partial(store.get, REPLIES), wanted), strict=True)
            stored = {key: Answer(data.decode()) for key, data in found if data is not None}
        return keys, stored, [(key, pair) for key, pair in wanted.items() if key not in stored]

    def _judge(self, pairs: Sequence[Pair], ask: Ask) -> list[Judgment]:
        store = Store.default()
        keys, answers, questions = self._plan(pairs, store)
        self.bill.add(Usage(stored=len(answers)))
        if questions:
            self.warm_up()
            new, (usage, stopped) = ask(questions, store)
            answers |= new
            self.bill.add(usage)
            if stopped:
                raise UserError(
                    f"{self.name} stopped. {stopped}\nUsed so far: {self.bill}.\n"
                    "The replies are stored, so the same command asks only for the rest."
                )
        return [
            self._judgment([answers[key] for key in own])
            if isinstance(own, list)
            else Judgment(error=str(own))
            for own in keys
        ]

    def _ask_here(self, questions: list[Question], store: Store, advance: Callable[[int], None]) -> Asked:
        gate = Gate(self._settings, store, self.bill.most_cost)
        answers = Session(self._asker, gate).ask(questions, advance)
        return dict(zip(dict(questions), answers, strict=True)), run_aside(gate.report())

    def _ask_on_ray(self, questions: list[Question], store: Store, advance: Callable[[int], None]) -> Asked:
        size = _SHARD_ROUNDS * self._settings.concurrency
        # Workers take turns at the gate. With equal shards they would run dry together and leave it idle.
        shards = [*shards_of(questions[: size // 2], size), *shards_of(questions[size // 2 :], size)]
        answers: dict[str, Answer] = {}
        with shared(Gate, self._settings, store, self.bill.most_cost) as gate:
            build = partial(Session, self._asker, gate)
            for position, done in map_shards(build, shards, most_workers=self._settings.max_workers):
                answers.update(zip(dict(shards[position]), done, strict=True))
                advance(len(done))
            return answers, run_aside(gate.report())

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
