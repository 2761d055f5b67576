"""A judge on an sc-ray server, and what its client and the server agree on."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar
from urllib.parse import parse_qsl, urlencode

import urllib3
from pydantic import ValidationError

from sc_ray.data.audio import Clip
from sc_ray.data.calls import Item
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge, Judgment, Sampling
from sc_ray.judges.profile import Listing, Profile
from sc_ray.judges.scoring import Scorecard
from sc_ray.rubric.rubric import Rubric
from sc_ray.rubric.scales import ScaledRubric
from sc_ray.runtime.errors import RowError, UserError
from sc_ray.runtime.progress import progress

KEY = "SC_RAY_API_KEY"
MAX_UPLOAD_BYTES = 200_000_000
_URL = re.compile(r"(?i)(?P<base>https?://[^/?#@\s]+(/[^?#\s]*)??)/?(\?(?P<query>judge=[^&#]+))?")
_AT_ONCE = {"compare": 32, "score": 4}
"""Enough pairs to fill a batch. Calls are far larger."""
_TIMEOUT = urllib3.Timeout(connect=30, read=3600)
# A busy or loading server is waited for, ten minutes at its usual Retry-After, and an absent one briefly.
_PATIENCE = urllib3.Retry(
    total=None,
    connect=4,
    read=2,
    other=0,
    status=300,
    status_forcelist=[503],
    allowed_methods=None,
    backoff_factor=0.5,
    backoff_max=2,
    raise_on_status=False,
)
_ROW_FAULTS = (400, 413, 422, 500)

Row = TypeVar("Row")
Result = TypeVar("Result", Judgment, Scorecard)


def is_remote(name: object) -> bool:
    return isinstance(name, str) and name.lower().startswith(("http://", "https://"))


def api_key() -> str:
    """From the environment, or an empty text."""
    if not re.fullmatch(r"[!-~]*", key := os.environ.get(KEY, "").strip()):
        raise UserError(f"{KEY} may hold only ASCII letters, digits and punctuation.")
    return key


def require_uploadable(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise RowError(f"The upload is over {MAX_UPLOAD_BYTES // 10**6} MB, the limit.")


@dataclass(frozen=True)
class _Server:
    url: str
    key: str = field(repr=False)

    def ask(self, method: str, route: str, fields: Mapping | None = None) -> bytes:
        """Each request has its own connection, so that a judge may be forked or pickled."""
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            with urllib3.PoolManager(retries=_PATIENCE, timeout=_TIMEOUT) as pool:
                response = pool.request(
                    method, f"{self.url}/v1/{route}", fields=fields, headers=headers, redirect=False
                )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise UserError(f"Cannot reach {self.url}. Is `sc-ray serve` running there? {cause}") from error
        if response.status == 200:
            return response.data
        try:
            detail = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):  # From a proxy on the way.
            detail = f"{response.status} {response.reason}."
        if response.status in _ROW_FAULTS and method == "POST":
            raise RowError(detail)
        raise UserError(f"{self.url} answered: {detail}")


@dataclass
class RemoteJudge(Judge):
    server: _Server
    told: Profile
    prose: bool = True

    def __post_init__(self) -> None:
        self.name, self.rubric = self.told.name, self.told.rubric or Rubric(dimensions=())

    @classmethod
    def connect(cls, url: str) -> Self:
        if not (parts := _URL.fullmatch(url)):
            raise UserError(f"Write a server as http://HOST:PORT[/?judge=NAME]. Its key goes in {KEY}.")
        server = _Server(re.sub(r"/v1(/compare|/score)?$", "", parts["base"]), api_key())
        try:
            judges = {
                each.name: each for each in Listing.model_validate_json(server.ask("GET", "judges")).judges
            }
        except ValidationError as error:
            raise UserError(f"{server.url} is not an sc-ray server.") from error
        if (name := dict(parse_qsl(parts["query"])).get("judge", next(iter(judges)))) not in judges:
            raise UserError(f"{server.url} has no judge {name!r}. Its judges are: {', '.join(judges)}.")
        return cls(server, judges[name])

    @property
    def profile(self) -> Profile:
        return self.told

    @property
    def scales(self) -> ScaledRubric:
        return self.told.scales or super().scales

    def warm_up(self) -> None:
        """Its models are on the server."""

    def sampled(self, sampling: Sampling) -> Judge:
        raise UserError("A server does not sample replies. Leave out --samples, or name the judge's folder.")

    def verdicts_only(self) -> "RemoteJudge":
        return replace(self, prose=False)

    def judge(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return self._judge(pairs, as_stage=False)

    def judge_many(self, pairs: Sequence[Pair]) -> list[Judgment]:
        return self._judge(pairs, as_stage=True)

    def score_items(self, items: Sequence[Item], as_stage: bool = False, run: int = 0) -> list[Scorecard]:
        if run:
            raise UserError("A server may repeat a stored answer. For --runs, name the hosted judge itself.")
        names = list(self.scales.scales)
        cards = self._each("score", {}, items, _item_form, Scorecard, as_stage)
        self._require_same([card.scores for card in cards], names)
        return cards

    def _judge(self, pairs: Sequence[Pair], as_stage: bool) -> list[Judgment]:
        if not self.told.rubric:
            raise UserError(f"The {self.name} judge scores single recordings, and cannot compare a pair.")
        query = {"verdicts_only": str(not self.prose).lower()}
        judgments = self._each("compare", query, pairs, pair_form, Judgment, as_stage)
        self._require_same([judgment.verdicts for judgment in judgments], self.rubric.names)
        return judgments

    def _each(
        self,
        route: str,
        query: dict[str, str],
        rows: Sequence[Row],
        form: Callable[[Row], Mapping],
        result: type[Result],
        as_stage: bool,
    ) -> list[Result]:
        def ask(row: Row) -> Result:
            try:
                path = f"{route}?{urlencode({'judge': self.name} | query)}"
                return result.model_validate_json(self.server.ask("POST", path, form(row)))
            except RowError as error:
                return result(error=str(error))

        results, threads = [], ThreadPoolExecutor(_AT_ONCE[route])
        try:
            with progress(f"Asking {self.server.url}", len(rows) * as_stage) as advance:
                for each in threads.map(ask, rows):
                    results.append(each)
                    advance(1)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return results

    def _require_same(self, answers: Sequence[Mapping[str, object]], names: list[str]) -> None:
        if any(answer and set(answer) != set(names) for answer in answers):
            raise UserError(f"{self.name} was replaced by a judge with other dimensions. Load it again.")


def pair_form(pair: Pair) -> Mapping:
    numbers = {
        f"{name}_{side}": repr(float(value))
        for name, values in pair.metrics.items()
        for side, value in zip("ab", values, strict=True)
    }
    return _uploads(pair.clips) | pair.texts | numbers


def _item_form(item: Item) -> Mapping:
    cells = {"agent_channel": item.agent_channel, "text": item.text, "language": item.language}
    return _uploads(item.clips) | cells


def _uploads(clips: Mapping[str, Clip]) -> dict[str, tuple[str, bytes]]:
    """Under their columns' names, since a file's name may give its system away."""
    files = {column: (column, clip.as_file(MAX_UPLOAD_BYTES + 1)) for column, clip in clips.items()}
    require_uploadable(sum(len(data) for _, data in files.values()))
    return files
