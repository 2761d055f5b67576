"""The function behind `annotate`."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import FileLock

from sc_ray.collection.listening.app import build_app
from sc_ray.collection.listening.copies import with_copies
from sc_ray.collection.listening.design import design_of
from sc_ray.collection.listening.form import Kind, forms_for
from sc_ray.collection.listening.ledger import Design, Ledger
from sc_ray.collection.listening.outcome import TABLE_NAMES, Outcome, answers_table, outcome_of
from sc_ray.collection.listening.tasks import item_tasks, pair_tasks, rationale_tasks
from sc_ray.data import items
from sc_ray.data.pairs import AUDIO_COLUMNS, read_pairs, relative_to
from sc_ray.data.predictions import read_predictions
from sc_ray.data.tables import encode_table
from sc_ray.data.votes import read_votes
from sc_ray.recipe.config import Config, load_config
from sc_ray.rubric.rubric import Rubric, paper_rubric, rubric_of
from sc_ray.rubric.scales import ScaledRubric, call_rubric
from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.folders import Folder
from sc_ray.runtime.progress import note
from sc_ray.runtime.storage import Location
from sc_ray.runtime.store import digest
from sc_ray.runtime.web import LOOPBACK, running, url_of

_DATABASE, _AUDIO = "answers.sqlite", "audio"
_NEED_A_REFERENCE = {"speaker", "emotion"}
_MOST_RATERS = 1000


def _locked(folder: Path) -> FileLock:
    """A report may be asked for while another process serves."""
    return FileLock(folder / ".lock")


@dataclass(frozen=True)
class ListeningTest:
    folder: Path
    _ledger: Ledger

    def outcome(self) -> Outcome:
        return outcome_of(self._ledger)

    def export(self) -> list[Path]:
        """Bring the folder's table of answers up to date, and return its path."""
        folder = Folder(self.folder, "test")
        with _locked(self.folder):
            files = {TABLE_NAMES[self._ledger.design.kind]: encode_table(answers_table(self._ledger), ".csv")}
            manifest = folder.check_ours()
            is_current = manifest and manifest.files == {name: digest(data) for name, data in files.items()}
            if not (is_current and all((self.folder / name).exists() for name in files)):
                folder.reopen(files)
                folder.update(files)
        return [self.folder / name for name in files]

    @contextmanager
    def serve(
        self, port: int = 8000, host: str = LOOPBACK, url: str | None = None
    ) -> Iterator[tuple[str, dict[str, str]]]:
        """Yields the organiser's link and each rater's. `url` is where others reach this server."""
        with running(build_app(self._ledger, self.folder / _AUDIO), host, port) as own:
            if host in ("0.0.0.0", "::"):
                own = url_of(socket.gethostname(), int(own.rpartition(":")[2]))
            base = (url or own).rstrip("/")
            links = {name: f"{base}/rate/{token}" for name, token in self._ledger.tokens().items()}
            yield f"{base}/organise/{self._ledger.design.organiser}", links


@contextmanager
def annotate(
    table: Location | None,
    out: Location,
    raters: int | Sequence[str] | None = None,
    *,
    rationales: Sequence[Location] = (),
    votes: Location | None = None,
    agent_channel: str | None = None,
    config: Location | None = None,
    overrides: Sequence[str] = (),
) -> Iterator[ListeningTest]:
    """Open the listening test in `out`, or make it from pairs or items. On leaving, it is exported.

    `raters` is a count or their names. With `rationales`, two judges' predictions, and the listeners'
    `votes`, the test compares the judges' rationales.
    """
    if storage.is_uri(storage.absolute(out)):
        raise UserError(f"{out}: a listening test needs a folder on this machine's disk.")
    folder, settings = Path(storage.absolute(out)), load_config(config, overrides)
    _names(raters, [])  # Refuses before any work.
    with _locked(folder) if (folder / _DATABASE).exists() else nullcontext():
        is_new = Folder(folder, "test").check_ours() is None
    if is_new and not table:
        raise UserError(f"{out} holds no listening test. Give a table of pairs or items to make one.")
    if not is_new and not (folder / _DATABASE).exists():
        raise UserError(f"{folder / _DATABASE} is missing, and it holds the answers. Restore it.")
    if table:
        design, rows = _design(table, rationales, votes, agent_channel, settings)
        if is_new:
            _make(folder, design, rows)
    with closing(Ledger(folder / _DATABASE)) as ledger:
        if table and design.source != ledger.design.source:
            raise UserError(
                f"{out} holds a test of other rows, audio or questions. To go on with it, leave out "
                f"{table}. Or choose another --out."
            )
        if table and settings.rubric:
            ledger.reword(design.forms)
        wanted = max(task.raters or 1 for task in ledger.design.tasks)
        before = list(ledger.tokens())
        ledger.enrol(names := _names(raters or before or wanted, before))
        if gone := [name for name in before if name not in names]:
            note(f"Off the list until they are named again: {', '.join(gone)}. Their answers stay.")
        if len(ledger.tokens()) < wanted:
            note(
                f"There are fewer raters than the {wanted} that some tasks should get. Add more with "
                "--raters."
            )
        test = ListeningTest(folder, ledger)
        test.export()
        try:
            yield test
        finally:
            test.export()


def _names(raters: int | Sequence[str] | None, listed: list[str]) -> list[str]:
    """A count adds to those who are listed."""
    if raters is None:
        return []
    if isinstance(raters, str):
        raters = int(raters) if raters.isdecimal() else raters.split(",")
    if not 1 <= (raters if isinstance(raters, int) else len(raters)) <= _MOST_RATERS:
        raise UserError(f"Give 1 to {_MOST_RATERS} raters.")
    if isinstance(raters, int):
        if raters < len(listed):
            raise UserError(f"The raters are {','.join(listed)}. To have fewer, name those who stay.")
        return list(dict.fromkeys([*listed, *(f"rater-{n + 1}" for n in range(raters))]))[:raters]
    if len(set(names := [name.strip() for name in raters]) - {""}) < len(names):
        raise UserError("Give each rater a name of their own, as in --raters r1,r2,r3.")
    return names


def _design(
    table: Location,
    rationales: Sequence[Location],
    votes: Location | None,
    agent_channel: str | None,
    config: Config,
) -> tuple[Design, pd.DataFrame]:
    kind: Kind
    rubric: Rubric | ScaledRubric
    settings, judges = config.annotate, []
    if not rationales and items.holds_items(table):
        kind, rows, rubric = (
            "scores",
            items.read_recordings(table, agent_channel),
            config.scaled_rubric() or call_rubric(),
        )
        tasks = item_tasks(rows, settings)
    elif not (rationales or votes):
        kind, rows, rubric = "pairs", read_pairs(table, config.tables.pairs), config.rubric_for(None)
        tasks = pair_tasks(rows, settings)
        if not config.rubric and all(len(task.sounds) == 2 for task in tasks):
            rubric = rubric_of(set(paper_rubric().names) - _NEED_A_REFERENCE)
    elif len(rationales) == 2 and votes:
        kind, rows, rubric = "rationales", read_pairs(table, config.tables.pairs), config.rubric_for(None)
        judged = [read_predictions(path, layout=config.tables.predictions) for path in rationales]
        judges = [each.rater.iloc[0] for each in judged]
        judges = judges if judges[0] != judges[1] else list(map(str, rationales))
        tasks = rationale_tasks(rows, judged, read_votes(votes, layout=config.tables.votes), settings)
    else:
        raise UserError(
            "A study of rationales takes two judges' predictions as --rationales, and the listeners' --votes."
        )
    return design_of(kind, tasks, forms_for(kind, rubric, config.rubric), judges, settings.seed), rows


def _make(folder: Path, design: Design, rows: pd.DataFrame) -> None:
    with storage.drafted(folder) as draft:
        draft.chmod(0o700)  # It holds the links.
        tasks, faults = with_copies(design.tasks, draft / _AUDIO)
        if not tasks:
            raise UserError(f"No row's audio can be read. The first: {next(iter(faults.values()))}")
        for name, error in faults.items():
            note(f"{name} is left out: {error}")
        Ledger(draft / _DATABASE, design.model_copy(update={"tasks": tasks})).close()
        name, columns = (
            ("items.csv", items.AUDIO_COLUMNS) if design.kind == "scores" else ("pairs.csv", AUDIO_COLUMNS)
        )
        (draft / name).write_bytes(encode_table(relative_to(rows, str(folder), columns), ".csv"))
        Folder(draft, "test").finish({}, {})
