"""`measure` and `label` on growing tables, through the command: their time, and each process's memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.label import workers
from benchmarks.study import CHEAP, write_study

_VOTED = 200


def scale(sizes: tuple[int, ...] = (25_000, 100_000)) -> None:
    """A size is the number of train pairs. Each starts with a cold cache, which its commands share."""
    for pairs in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_study(folder := Path(name), pairs + _VOTED, _VOTED)
            figures = {"measure": _watched(folder, "measure", "pairs.csv", "--out=measures.parquet", CHEAP)}
            _watched(folder, "calibrate", "pairs.csv", "--votes=votes.csv", "--out=judge", CHEAP)
            options = ["--judge=judge", "--out=labels.jsonl", "--set=label.min_confidence=0"]
            figures["label"] = _watched(folder, "label", "pairs.csv", *options)
            measured = pd.read_parquet(folder / "measures.parquet")
            labelled = [json.loads(line)["pair_id"] for line in (folder / "labels.jsonl").open()]
        ids = list(map(str, range(pairs + _VOTED)))
        if list(measured.pair_id[measured.error == ""]) != ids or labelled != ids[_VOTED:]:
            raise SystemExit("A pair was lost, doubled or moved.")
        print(json.dumps({"pairs": pairs} | figures), flush=True)


def _watched(folder: Path, *arguments: str) -> dict[str, float]:
    """Memory is what a process holds alone, at its peak."""
    began, peaks = time.perf_counter(), {"command_mb": 0, "worker_mb": 0}
    process = psutil.Popen(
        [sys.executable, "-m", "sc_ray", *arguments],
        cwd=folder,
        env=os.environ | {"SC_RAY_CACHE": str(folder / "store")},
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            for kind, each in [("command_mb", process), *(("worker_mb", w) for w in workers(process))]:
                peaks[kind] = max(peaks[kind], each.memory_full_info().uss // 10**6)
        with suppress(psutil.TimeoutExpired):
            process.wait(1)
    if process.returncode:
        raise SystemExit("The command failed.")
    return {"seconds": round(time.perf_counter() - began, 1)} | peaks
