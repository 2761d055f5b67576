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
create table raters (name text primary key, token text unique);  -- No token once they are off the list.
create table turns (
    key text primary key, rater text not null, task text not null, is_swapped integer not null,
    answers text, comment text not null default '', seconds real not null default 0, answered real,
    unique (rater, task)
);
"""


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

    def tokens(self) -> dict[str, str]:
        return dict(self._rows("select name, token from raters where token is not null order by rowid"))

    def rater_with(self, token: str) -> str | None:
        return next((name for (name,) in self._rows("select name from raters where token = ?", token)), None)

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
        if set(raters) == set(tokens := self.tokens()):
            return
        with self._open() as database:
            database.execute("update raters set token = null")
            rows = [(name, tokens.get(name) or new_token()) for name in raters]
            database.executemany(
                "insert into raters values (?, ?) on conflict (name) do update set token = excluded.token",
                rows,
            )
            database.execute("delete from turns where answers is null")
            answered = set(database.execute("select rater, task from turns"))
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


def _dealt(
    design: Design, raters: Sequence[str], answered: set[tuple[str, str]]
) -> list[tuple[str, str, bool]]:
    """Each task goes to those with the least work. Its raters hear it in the two orders by turns."""
    draw, turns = random.Random(design.seed), []
    work, answers = Counter(rater for rater, _ in answered), Counter(task for _, task in answered)
    for task in design.tasks:
        free = [rater for rater in raters if (rater, task.id) not in answered]
        free.sort(key=lambda rater: (work[rater], draw.random()))
        chosen = free if task.raters is None else free[: max(0, task.raters - answers[task.id])]
        work.update(chosen)
        turns += [(rater, task.id, place % 2 == 1) for place, rater in enumerate(chosen, draw.randrange(2))]
    draw.shuffle(turns)
    return turns
