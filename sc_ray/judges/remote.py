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
_ROW_FAULTS = (400, 408, 413, 422, 500, 502)
_GATEWAY_ATTEMPTS, _MOST_PASSES = 3, 10
VERSION = "Judge-Version"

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

    def profiles(self) -> dict[str, Profile]:
        try:
            return {each.name: each for each in Listing.model_validate_json(self.ask("judges").data).judges}
        except ValidationError as error:
            raise UserError(f"{self.url} is not an sc-ray server.") from error

    def ask(self, route: str, fields: Mapping | None = None) -> urllib3.BaseHTTPResponse:
        """With `fields`, a POST."""
        for _ in range(_GATEWAY_ATTEMPTS):
            if (response := self._send(route, fields)).status == 200:
                return response
            if (
                response.headers.get("content-type") == "application/json"
            ):  # Else it is from a proxy on the way.
                if response.status in _ROW_FAULTS and fields:
                    raise RowError(response.json()["detail"])
                break
        said = " ".join(response.data.decode(errors="replace").split())[:300]
        raise UserError(f"{self.url} answered {response.status}: {said}")

    def _send(self, route: str, fields: Mapping | None) -> urllib3.BaseHTTPResponse:
        """Each request has its own connection, so that a judge may be forked or pickled."""
        method, headers = (
            "POST" if fields else "GET",
            {"Authorization": f"Bearer {self.key}"} if self.key else {},
        )
        try:
            with urllib3.PoolManager(retries=_PATIENCE, timeout=_TIMEOUT) as pool:
                return pool.request(
                    method, f"{self.url}/v1/{route}", fields=fields, headers=headers, redirect=False
                )
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            raise UserError(f"Cannot reach {self.url}. Is `sc-ray serve` running there? {cause}") from error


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
        judges = server.profiles()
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
        """A stage asks again for the rows that a judge answered before it was replaced."""

        def ask(row: Row) -> tuple[Result, str | None]:
            try:
                response = self.server.ask(f"{route}?{urlencode({'judge': self.name} | query)}", form(row))
                return result.model_validate_json(response.data), response.headers[VERSION]
            except RowError as error:
                return result(error=str(error)), None

        answers: dict[int, tuple[Result, str | None]] = {}
        wanted, threads = list(range(len(rows))), ThreadPoolExecutor(_AT_ONCE[route])
        try:
            for _ in range(_MOST_PASSES):
                with progress(f"Asking {self.server.url}", len(wanted) * as_stage) as advance:
                    for number, answer in zip(
                        wanted, threads.map(ask, [rows[n] for n in wanted]), strict=True
                    ):
                        answers[number] = answer
                        advance(1)
                if not as_stage or len({version for _, version in answers.values()} - {None}) < 2:
                    return [answer for answer, _ in answers.values()]
                current = self.server.profiles().get(self.name, self.told).version
                wanted = [number for number, (_, version) in answers.items() if version != current]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        raise UserError(
            f"{self.name} is being replaced, and two versions answer. Try again when that is done."
        )

    def _require_same(self, answers: Sequence[Mapping[str, object]], names: list[str]) -> None:
        if any(answer and set(answer) != set(names) for answer in answers):
            raise UserError(f"{self.name} was replaced by a judge with other dimensions. Load it again.")


def pair_form(pair: Pair) -> Mapping:
    numbers = {
        f"{name}_{side}": repr(float(value))
        for name, values in pair.metrics.items()
        for side, value in zip("ab", values, strict=True)
    }
    clips = {column: clip for column, clip in pair.clips.items() if clip.source != "" or not numbers}
    return _uploads(clips) | pair.texts | numbers


def _item_form(item: Item) -> Mapping:
    cells = {"agent_channel": item.agent_channel, "text": item.text, "language": item.language}
    return _uploads(item.clips) | cells


def _uploads(clips: Mapping[str, Clip]) -> dict[str, tuple[str, bytes]]:
    """Under their columns' names, since a file's name may give its system away."""
    files = {column: (column, clip.as_file(MAX_UPLOAD_BYTES + 1)) for column, clip in clips.items()}
    require_uploadable(sum(len(data) for _, data in files.values()))
    return files
