"""Getting a hosted model's replies. It asks only for those that the store lacks, on Ray Data if many."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sc_ray.judges.hosted.asker import Answer, Asker, Question, Session, Turn, run_aside, wav_encoder
from sc_ray.judges.hosted.gate import REPLIES, Gate
from sc_ray.judges.hosted.settings import Usage
from sc_ray.runtime.cluster import has_cluster
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.progress import note, progress
from sc_ray.runtime.shards import map_shards, shards_of, shared
from sc_ray.runtime.store import Store

# Fewer requests than this gain nothing from more processes.
_WORTH_RAY_REQUESTS = 500
_SHARD_ROUNDS = 8
"""A shard holds this many times as many questions as may be asked at once."""

Row = Sequence[tuple[Turn, int]]
"""The turns that one row of a table needs answered. Each has a number, which tells its repeats apart."""
Asked = tuple[dict[str, Answer], tuple[Usage, str]]
"""The answers by key, and the gate's report."""


@dataclass
class Client:
    asker: Asker
    bill: Usage
    opens_at: float = 0
    """When the next request may go. So a limit on rate also holds from one call to the next."""

    def answers(self, rows: Sequence[Row], as_stage: bool) -> list[list[Answer]]:
        """A row whose audio cannot be read gets one answer, with the error."""
        store, name = Store.default(), self.asker.endpoint.name
        keys, answers, questions = self._plan(rows, store)
        self.bill.add(Usage(stored=len(answers)))
        if questions:
            self.asker.endpoint.sdk()
            on_ray = as_stage and (has_cluster() or len(questions) >= _WORTH_RAY_REQUESTS)
            with progress(f"Asking {name}", len(questions) * as_stage) as advance:
                new, (usage, stopped) = (self._on_ray if on_ray else self._here)(questions, store, advance)
            answers |= new
            self.bill.add(usage)
            if stopped:
                raise UserError(
                    f"{name} stopped. {stopped}\nUsed so far: {self.bill}.\n"
                    "The replies are stored, so the same command asks only for the rest."
                )
        if as_stage:
            note(f"Used so far: {self.bill}.")
        return [[answers[key] for key in own] if isinstance(own, list) else [own] for own in keys]

    def estimate(self, rows: Sequence[Row]) -> Usage:
        """What `answers` would use if no request had to be repeated. Nothing is sent."""
        _, stored, questions = self._plan(rows, Store.default())
        asker, encode = self.asker, wav_encoder()
        usage = Usage(stored=len(stored)).priced(asker.prices)
        for _, turn in questions:
            with suppress(RowError):
                usage.add(asker.estimate(asker.request(turn, encode), asker.settings.expected_output_tokens))
        return usage

    def _plan(
        self, rows: Sequence[Row], store: Store
    ) -> tuple[list[list[str] | Answer], dict[str, Answer], list[Question]]:
        """Each row's keys, the answers that are stored, and the distinct questions that are left."""
        keys: list[list[str] | Answer] = []
        wanted: dict[str, Turn] = {}
        for row in rows:
            try:
                own = [(self.asker.key(turn, number), turn) for turn, number in row]
                keys.append([key for key, _ in own])
                wanted.update(own)
            except RowError as error:
                keys.append(Answer(error=str(error)))
        with ThreadPoolExecutor(8) as pool:
            found = zip(wanted, pool.map(partial(store.get, REPLIES), wanted), strict=True)
            stored = {key: Answer(data.decode()) for key, data in found if data is not None}
        return keys, stored, [(key, turn) for key, turn in wanted.items() if key not in stored]

    def _here(self, questions: list[Question], store: Store, advance: Callable[[int], None]) -> Asked:
        gate = Gate(self.asker.settings, store, self.bill.most_cost, self.opens_at)
        answers = Session(self.asker, gate).ask(questions, advance)
        self.opens_at = gate.opens_at
        return dict(zip(dict(questions), answers, strict=True)), run_aside(gate.report())

    def _on_ray(self, questions: list[Question], store: Store, advance: Callable[[int], None]) -> Asked:
        settings = self.asker.settings
        size = _SHARD_ROUNDS * settings.concurrency
        # Workers take turns at the gate. With equal shards they would run dry together and leave it idle.
        shards = [*shards_of(questions[: size // 2], size), *shards_of(questions[size // 2 :], size)]
        answers: dict[str, Answer] = {}
        with shared(Gate, settings, store, self.bill.most_cost) as gate:
            build = partial(Session, self.asker, gate)
            for position, done in map_shards(build, shards, most_workers=settings.max_workers):
                answers.update(zip(dict(shards[position]), done, strict=True))
                advance(len(done))
            return answers, run_aside(gate.report())
