"""Labeling through a local provider with 1 s of latency, against what a limit of 64 at once allows."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice, permutations
from pathlib import Path
from typing import Literal

import pandas as pd
import psutil

from benchmarks.provider import KEY, MODEL, Provider, serving
from benchmarks.timing import print_result
from sc_ray.recipe.demo import DATA

LIMIT, LATENCY = 64, 1.0
Protocol = Literal["openai", "gemini"]


def start(folder: Path, provider: Provider, pairs: int, protocol: Protocol, limit: int) -> psutil.Popen:
    """`sc-ray label` on distinct pairs of the demo's clips, with a reference each."""
    clips = sorted((DATA / "audio").iterdir())
    rows = [
        (n, a, b, clips[n % len(clips)]) for n, (a, b) in enumerate(islice(permutations(clips, 2), pairs))
    ]
    table = pd.DataFrame(rows, columns=["pair_id", "candidate_a", "candidate_b", "reference"])
    table.assign(split="train").to_csv(folder / "pairs.csv", index=False)
    arguments = ["label", folder / "pairs.csv", "--judge", f"{protocol}:{MODEL}@{provider.url}"]
    arguments += ["--out", folder / "labels.jsonl", "--set", f"hosted.concurrency={limit}"]
    environment = {"OPENAI_API_KEY": KEY, "GOOGLE_API_KEY": KEY, "SC_RAY_CACHE": str(folder / "store")}
    command = [sys.executable, "-m", "sc_ray", *arguments]
    return psutil.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)


def wait_until(process: psutil.Popen, condition: Callable[[], bool]) -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit("The command ended too soon.")
        time.sleep(0.05)


def finish(process: psutil.Popen, folder: Path, pairs: int) -> None:
    if process.wait():
        raise SystemExit("The command failed.")
    ids = [json.loads(line)["pair_id"] for line in (folder / "labels.jsonl").read_text().splitlines()]
    if ids != [str(n) for n in range(pairs)]:
        raise SystemExit("The labels do not hold each pair once.")


def gigabytes(process: psutil.Popen) -> float:
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += each.memory_full_info().pss
    return total / 1e9


def workers(ancestor: psutil.Process) -> list[psutil.Process]:
    found = []
    for each in ancestor.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [each] * ("MapWorker" in each.name() + " ".join(each.cmdline()))
    return found


def is_asking(worker: psutil.Process, provider: Provider) -> bool:
    return any(
        link.raddr and provider.url.endswith(f":{link.raddr.port}") for link in worker.net_connections()
    )


def kills(pairs: int = 1200, limit: int = LIMIT, latency: float = LATENCY) -> dict[str, int]:
    """The requests that are repeated after `kill -9` of a worker, and then of the command."""
    with tempfile.TemporaryDirectory() as name, serving(latency) as provider:
        folder = Path(name)
        process = start(folder, provider, pairs, "openai", limit)
        wait_until(process, lambda: len(provider.asked) > 0.1 * pairs)
        next(each for each in workers(process) if is_asking(each, provider)).kill()
        time.sleep(latency)  # What the dead worker had sent has now arrived.
        early = set(provider.asked)
        wait_until(process, lambda: len(provider.asked) > 0.7 * pairs)
        started = process.children(recursive=True)
        process.kill()
        for agent in psutil.wait_procs(started, timeout=5)[
            1
        ]:  # Ray's agents outlive a killed Ray for a while.
            agent.kill()
        finish(start(folder, provider, pairs, "openai", limit), folder, pairs)
        after_worker = sum(provider.asked[request] - 1 for request in early)
        after_command = provider.asked.total() - pairs - after_worker
        return {"worker": after_worker, "command": after_command, "most at once": provider.most_open}


def label(pairs: int = 5000, protocol: Protocol = "openai") -> None:
    """The time runs from the first request to the last reply."""
    print(f"Requests repeated after a kill: {(repeated := kills())}")
    with tempfile.TemporaryDirectory() as name, serving(LATENCY) as provider:
        began, process = time.time(), start(Path(name), provider, pairs, protocol, LIMIT)
        for share in (0.2, 0.9):
            wait_until(process, lambda share=share: len(provider.heard) > share * pairs)
            print(f"Memory of all processes at {share:.0%}: {gigabytes(process):.2f} GB")
        finish(process, Path(name), pairs)
        first = min(heard.at for heard in provider.heard)
        print(f"Start-up {first - began:.1f} s, winding up {time.time() - provider.last_reply_at:.1f} s.")
    if max(*repeated.values(), provider.most_open) > LIMIT or len(provider.heard) != pairs:
        raise SystemExit("The limit was passed, or a request was repeated.")
    print_result(provider.last_reply_at - first, pairs * LATENCY / LIMIT, "the limit of 64 requests at once")
