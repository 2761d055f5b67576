"""A long load on which a tenth of the requests are bad. Does a good one fail, and does memory grow?"""

import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import urllib3

import sc_ray
from benchmarks.calls import line
from benchmarks.serve import CLIENTS, demo_judge
from sc_ray.data.audio import RATE, encode_audio
from sc_ray.judges.judge import Judge
from sc_ray.judges.remote import MAX_UPLOAD_BYTES

_FAULTS = ("damaged", "cut short", "silent", "missing", "oversized")


def soak(*judges: str, minutes: int = 10, port: int = 8000) -> None:
    """The judges take turns. By default there is one, calibrated on the demo's data."""
    with tempfile.TemporaryDirectory() as folder:
        served = [*map(sc_ray.load_judge, judges)] or [demo_judge(Path(folder))]
    numbers, end, gigabytes = count(), float("inf"), []

    def client() -> Counter:
        outcomes = Counter()
        while time.monotonic() < end:
            number = next(numbers)
            fault = _FAULTS[number // 10 % len(_FAULTS)] if number % 10 == 9 else "good"
            name = number % len(served)
            outcomes[fault, _status(port, name, served[name], fault, np.random.default_rng(number))] += 1
        return outcomes

    with (
        sc_ray.serve({str(n): judge for n, judge in enumerate(served)}, port),
        ThreadPoolExecutor(CLIENTS) as threads,
    ):
        end, clients = time.monotonic() + 60 * minutes, [threads.submit(client) for _ in range(CLIENTS)]
        for minute in range(1, minutes + 1):
            wait(clients, 60)
            gigabytes.append(_gigabytes())
            print(f"Minute {minute}: {gigabytes[-1]:.2f} GB", flush=True)
        outcomes = sum((each.result() for each in clients), Counter())
    print(
        json.dumps({"answers": {f"{f} {status}": n for (f, status), n in outcomes.items()}, "gb": gigabytes})
    )
    if any(status != 200 if fault == "good" else status // 100 != 4 for fault, status in outcomes):
        raise SystemExit("A good request failed, or a bad one did not get a 4xx.")


def _status(port: int, name: int, judge: Judge, fault: str, random: np.random.Generator) -> int:
    compares = judge.profile.rubric is not None
    path = f"/v1/{'compare' if compares else 'score'}?judge={name}"
    if fault == "oversized":  # As curl does, it reads the answer without sending the whole body.
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", path, b"x" * 10**6, {"Content-Length": str(MAX_UPLOAD_BYTES + 1)})
        with connection.getresponse() as response:
            return response.status
    *others, last = ("reference", "candidate_a", "candidate_b") if compares else ("audio",)
    files = {column: _clip(random) for column in others}
    if fault != "missing":
        good = _clip(random, gain=fault != "silent")
        files[last] = {"damaged": random.bytes(len(good)), "cut short": good[: len(good) // 2]}.get(
            fault, good
        )
    fields = {column: (column, data) for column, data in files.items()}
    fields["target_text" if compares else "text"] = "The doctor will see you shortly."
    url = f"http://127.0.0.1:{port}{path}"
    return urllib3.request("POST", url, fields=fields, timeout=None, retries=False).status


def _clip(random: np.random.Generator, gain: float = 1) -> bytes:
    """Of a length and a noise of its own."""
    speech = np.resize(line(random.integers(21)), int(random.uniform(1.5, 5) * RATE))
    samples = gain * (speech + random.normal(0, 1e-3, len(speech))).astype(np.float32)
    return encode_audio(samples, RATE, "wav", "pcm_s16le")


def _gigabytes() -> float:
    """Of Ray and the replicas, with shared pages counted once."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return round(total / 1e9, 3)
