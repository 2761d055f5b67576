"""Serving under 16 clients, beside a plain FastAPI server, and what serving adds to a single request."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import urllib3

import sc_ray
from benchmarks.plain_server import plain_api
from benchmarks.shapes import REPLY_TOKENS, Shape, Wordy, model_folder, paper_shaped
from benchmarks.timing import print_result, timed
from sc_ray.data.audio import Clip
from sc_ray.data.pairs import Pair
from sc_ray.judges.judge import Judge
from sc_ray.judges.remote import pair_form
from sc_ray.judges.trained import TrainedCard, TrainedJudge
from sc_ray.model.base import Weights
from sc_ray.model.settings import GenerationSettings
from sc_ray.recipe.demo import DATA
from sc_ray.rubric.rubric import paper_rubric
from sc_ray.runtime.web import running

CLIENTS = 16
_FORM_TOKENS = 100
"""Of a reply without prose, for `small`."""
_SINGLES = 24


class _WordyCard(Wordy, TrainedCard):
    pass


def serve(shape: Shape = "small", requests: int = 2 * CLIENTS, port: int = 8000) -> None:
    """Each request has clips of its own, and is of the paper's shape. Both servers are warm."""
    model = model_folder(shape)
    with tempfile.TemporaryDirectory() as folder:
        work = paper_shaped(model, 1 + max(requests, _SINGLES), Path(folder))
        first, *pairs = map(_uploaded, work.pairs)
        calibrated = demo_judge(Path(folder))
    card = _WordyCard(
        rubric=paper_rubric(),
        system_prompt=work.system,
        evidence_characters=(REPLY_TOKENS - _FORM_TOKENS) // (len(paper_rubric().names) + 1),
        name="trained",
        base=str(model),
        step=0,
        dev=calibrated.profile.dev,
        settings={},
    )
    trained = TrainedJudge(card, Weights(str(model)), GenerationSettings(engine="transformers"))
    with sc_ray.serve({"trained": trained, "calibrated": calibrated}, port) as url:
        url = f"{url}/v1/compare?judge="
        _overhead("calibrated", f"{url}calibrated", calibrated, [first, *pairs[:_SINGLES]])
        quick = f"{url}trained&verdicts_only=true"
        _overhead("trained, verdicts only", quick, trained.verdicts_only(), [first, *pairs[:_SINGLES]])
        _under_load("calibrated", f"{url}calibrated", pairs[:requests])
        _under_load("trained, verdicts only", quick, pairs[:requests])
        ours, ours_s = _under_load("trained", f"{url}trained", pairs[:requests])
    with running(plain_api(model, card)) as url:
        _post(f"{url}/v1/compare", first)
        theirs, baseline_s = _under_load("plain FastAPI", f"{url}/v1/compare", pairs[:requests])
    same = sum(a == b for a, b in zip(ours, theirs, strict=True))
    print(f"{same} of {requests} replies are the same to the letter.")
    if same < 0.9 * requests:  # Rounding can turn a near draw between two tokens.
        raise SystemExit("The two servers disagree.")
    print_result(ours_s, baseline_s, "FastAPI with stock generate")


def demo_judge(folder: Path) -> Judge:
    sc_ray.calibrate(DATA / "pairs.csv", DATA / "votes.csv", folder / "calibrated")
    return sc_ray.load_judge(folder / "calibrated")


def _uploaded(pair: Pair) -> Pair:
    """So that nothing computed from it is cached, here or on the server."""
    return replace(pair, clips={n: Clip(n, Path(clip.source).read_bytes()) for n, clip in pair.clips.items()})


def _post(url: str, pair: Pair) -> dict[str, tuple[str, str]]:
    response = urllib3.request("POST", url, fields=pair_form(pair), timeout=None, retries=False)
    if response.status != 200:
        raise SystemExit(f"{url} answered {response.status}: {response.data.decode()}")
    return {name: (item["verdict"], item["rationale"]) for name, item in response.json()["verdicts"].items()}


def _under_load(label: str, url: str, pairs: Sequence[Pair]) -> tuple[list, float]:
    with ThreadPoolExecutor(CLIENTS) as clients:
        results, seconds = timed(lambda: list(clients.map(lambda p: timed(lambda: _post(url, p)), pairs)))
    answers, waits = zip(*results, strict=True)
    p50, p95 = np.percentile(waits, [50, 95])
    print(
        f"{label}: {len(pairs) / seconds:.3f} requests a second, p50 {p50:.1f} s, p95 {p95:.1f} s", flush=True
    )
    return list(answers), seconds


def _overhead(label: str, url: str, judge: Judge, pairs: Sequence[Pair]) -> None:
    """Each pair is judged here and then over HTTP. The first warms both up."""
    own, served = np.transpose(
        [(timed(lambda p=p: judge.judge([p]))[1], timed(lambda p=p: _post(url, p))[1]) for p in pairs][1:]
    )
    low, middle, high = 1000 * np.percentile(served - own, [25, 50, 75])
    print(
        f"{label}, one request: the judge takes {np.median(own):.2f} s, and serving adds {middle:.0f} ms "
        f"(quartiles {low:.0f} and {high:.0f})",
        flush=True,
    )
