"""The test's one database: its tasks, who has which, and every answer. A write is on disk when it returns."""

import json
import random
import secrets
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from sc_ray.collection.listening.form import Form, Kind
from sc_ray.collection.listening.tasks import Task

_TABLES = """
create table design (json text not null);
create table raters (name text primary key, token text unique not null, is_listed integer not null);
create table turns (
    key text primary key, rater text not null, task text not null, is_swapped integer not null,
    answers text, comment text not null default '', seconds real not null default 0, answered real,
    unique (rater, task)
);
"""
Dealt = tuple[str, str, bool]
"""A rater, a task, and whether its sides are swapped."""


class Design(BaseModel):
    kind: Kind
    forms: dict[str, Form]
    tasks: list[Task]
    judges: list[str] = []
    """Whose rationales are compared."""
    seed: int
    source: str
    """A digest of all that it was made from."""
    organiser: str
    """The token of the organiser's link."""


@dataclass(frozen=True)
class Turn:
    """One task for one rater. Its answers name A and B as the table does, whatever the rater saw."""

    key: str
    rater: str
    task: str
    is_swapped: bool
    answers: dict[str, str] | None
    comment: str
    seconds: float
    answered: float | None


def new_token() -> str:
    return secrets.token_urlsafe(16)


class Ledger:
    def __init__(self, path: Path, design: Design | None = None) -> None:
        """With a `design`, it makes a new file."""
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._database.executescript("pragma journal_mode = wal; pragma synchronous = full;")
        if design:
            with self._open() as database:
                database.executescript(_TABLES)
                database.execute("insert into design values (?)", [design.model_dump_json()])
        self.design = Design.model_validate_json(self._rows("select json from design")[0][0])
        self.tasks = {task.id: task for task in self.design.tasks}

    def close(self) -> None:
        self._database.close()

    def reword(self, forms: dict[str, Form]) -> None:
        self.design = self.design.model_copy(update={"forms": forms})
        self._rows("update design set json = ?", self.design.model_dump_json())

    def tokens(self) -> dict[str, str]:
        return dict(self._rows("select name, token from raters where is_listed order by rowid"))

    def rater_with(self, token: str) -> str | None:
        return next(
            (name for (name,) in self._rows("select name from raters where token = ? and is_listed", token)),
            None,
        )

    def turns(self, rater: str | None = None) -> list[Turn]:
        """In the order in which they are given."""
        where, values = ("", []) if rater is None else ("where rater = ?", [rater])
        return list(map(_turn, self._rows(f"select * from turns {where} order by rowid", *values)))

    def turn(self, rater: str, key: str) -> Turn | None:
        return next(
            map(_turn, self._rows("select * from turns where rater = ? and key = ?", rater, key)), None
        )

    def answer(self, key: str, answers: dict[str, str], comment: str, seconds: float) -> bool:
        """Whether the turn was still there. The time is that of the first answer."""
        with self._open() as database:
            return bool(
                database.execute(
                    "update turns set answers = ?, comment = ?, seconds = iif(answered, seconds, ?), "
                    "answered = coalesce(answered, julianday('now')) where key = ?",
                    [json.dumps(answers), comment, seconds, key],
                ).rowcount
            )

    def enrol(self, raters: Sequence[str]) -> None:
        """Make these the raters, and deal out again all that has no answer. Answers and links stay."""
        if set(raters) == set(self.tokens()):
            return
        with self._open() as database:
            database.execute("update raters set is_listed = 0")
            database.executemany(
                "insert into raters values (?, ?, 1) on conflict (name) do update set is_listed = 1",
                [(name, new_token()) for name in raters],
            )
            database.execute("delete from turns where answers is null")
            answered = database.execute("select rater, task, is_swapped from turns").fetchall()
            turns = [(new_token(), *each) for each in _dealt(self.design, raters, answered)]
            database.executemany(
                "insert into turns (key, rater, task, is_swapped) values (?, ?, ?, ?)", turns
            )

    def _rows(self, query: str, *values: str) -> list[tuple]:
        with self._open() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._database:
            yield self._database


def _turn(row: tuple) -> Turn:
    key, rater, task, is_swapped, answers, *rest = row
    return Turn(key, rater, task, bool(is_swapped), answers and json.loads(answers), *rest)


def _dealt(design: Design, raters: Sequence[str], answered: list[Dealt]) -> list[Dealt]:
    """Each task goes to those with the least work, each time in the order that it has had less."""
    draw, turns, done = random.Random(design.seed), [], {(rater, task) for rater, task, _ in answered}
    work, orders = Counter(rater for rater, _ in done), Counter((task, order) for _, task, order in answered)
    for task in design.tasks:
        free = [rater for rater in raters if (rater, task.id) not in done]
        free.sort(key=lambda rater: (work[rater], draw.random()))
        had = orders[task.id, False] + orders[task.id, True]
        for rater in free if task.raters is None else free[: max(0, task.raters - had)]:
            is_swapped = orders[task.id, True] + draw.uniform(-0.5, 0.5) < orders[task.id, False]
            orders[task.id, is_swapped] += 1
            work[rater] += 1
            turns.append((rater, task.id, is_swapped))
    draw.shuffle(turns)
    return turns
