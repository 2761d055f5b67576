"""Scoring calls against a local server, beside a script that sends each file as it is."""

import base64
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import openai

import sc_ray
from benchmarks.calls import track, write_call
from benchmarks.provider import KEY, MODEL, serving
from benchmarks.steps import peak_gigabytes
from benchmarks.timing import print_result, timed
from sc_ray.data.audio import RATE, Clip, encode_audio
from sc_ray.rubric.scales import call_rubric, parse_ratings, scoring_prompt


def score(calls: int = 200, latency: float = 5) -> None:
    """Stereo calls of a minute in 8 kHz mu-law, 16 requests at once. Then one call of an hour."""
    with tempfile.TemporaryDirectory() as name, serving(latency) as provider:
        folder, judge = Path(name), f"openai:{MODEL}@{provider.url}"
        os.environ.update(OPENAI_API_KEY=KEY, SC_RAY_CACHE=str(folder / "store"))
        paths = [_call(folder / "many" / f"{n}.wav", 60, n) for n in range(calls)]
        with ProcessPoolExecutor(
            1, get_context("spawn")
        ) as apart:  # A child inherits this one's peak memory.
            apart.submit(_call, folder / "hour" / "call.wav", 3600, 0).result()
        times = {}
        for part in ("many", "hour"):
            options = ["--judge", judge, "--agent-channel", "right", "--out", folder / f"{part}.csv"]
            words = [sys.executable, "-m", "sc_ray", "score", folder / part, *options]
            gigabytes, times[part] = timed(
                lambda words=words: peak_gigabytes(words, os.environ, folder / "log")
            )
            print(f"{part}: {times[part]:.1f} s, {gigabytes:.2f} GB", flush=True)
        loaded = sc_ray.load_judge(judge)
        for n in (calls, calls + 1):  # The first loads the detector.
            one = _call(folder / "one.wav", 60, n)
            _, seconds = timed(lambda one=one: loaded.score(one, agent_channel="right"))
        print(f"one call from Python: {seconds - latency:.2f} s more than the server takes")
        _, plain_s = timed(lambda: _plain(provider.url, paths))
    print_result(times["many"], plain_s, "16 threads on the SDK, with no signal check and no named sides")


def _call(path: Path, seconds: int, seed: int) -> Path:
    random, starts = np.random.default_rng(seed), np.arange(0, seconds - 9, 8)
    tracks = (
        track(seconds, {start + at + random.random(): random.integers(20) for start in starts})
        for at in (0, 4)
    )
    return write_call(path, *tracks, rate=8000, codec="pcm_mulaw")


def _plain(url: str, paths: list[Path]) -> None:
    client = openai.OpenAI(base_url=url)

    def ask(path: Path) -> object:
        wav = encode_audio(Clip.of(path, "").samples(), RATE, "wav", "pcm_s16le")
        audio = {
            "type": "input_audio",
            "input_audio": {"data": base64.b64encode(wav).decode(), "format": "wav"},
        }
        messages = [
            {"role": "system", "content": scoring_prompt(call_rubric())},
            {"role": "user", "content": [audio]},
        ]
        reply = client.chat.completions.create(model=MODEL, messages=messages)
        return parse_ratings(call_rubric(), reply.choices[0].message.content)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(ask, paths))
