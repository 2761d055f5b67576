"""`measure` and `label` on growing tables, through the command: their time, and each process's memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.io import wavfile

from benchmarks.label import workers
from sc_ray.data.audio import RATE

_TAKES, _VOTED = 5, 200
_PER_LINE = list(combinations(range(_TAKES), 2))
_CHEAP = "--set=measure.measures=[duration_envelope, noise_margin]"


def scale(sizes: tuple[int, ...] = (25_000, 100_000)) -> None:
    """Each line has a reference and five takes of two seconds, all distinct. Each size has a cold cache."""
    for pairs in sizes:
        with tempfile.TemporaryDirectory() as name:
            write_study(folder := Path(name), pairs)
            figures = {"measure": _watched(folder, "measure", "pairs.csv", "--out=measures.parquet", _CHEAP)}
            _watched(folder, "calibrate", "pairs.csv", "--votes=votes.csv", "--out=judge", _CHEAP)
            options = ["--judge=judge", "--out=labels.jsonl", "--set=label.min_confidence=0"]
            figures["label"] = _watched(folder, "label", "pairs.csv", *options)
            measured = pd.read_parquet(folder / "measures.parquet")
            labelled = [json.loads(line)["pair_id"] for line in (folder / "labels.jsonl").open()]
        ids = list(map(str, range(pairs + _VOTED)))
        if list(measured.pair_id[measured.error == ""]) != ids or labelled != ids[_VOTED:]:
            raise SystemExit("A pair was lost, doubled or moved.")
        print(json.dumps({"pairs": pairs} | figures), flush=True)


def write_study(folder: Path, pairs: int) -> None:
    """Train pairs, after some dev pairs whose simulated votes go to the take with less noise."""
    random, rows, times = np.random.default_rng(0), [], np.arange(2 * RATE) / RATE
    sound = 8000 * np.sin(2 * np.pi * 200 * times) * np.sin(2 * np.pi * times).clip(0)
    hiss = random.normal(size=2 * len(sound))
    for line in range((pairs + _VOTED) // len(_PER_LINE)):
        (folder / str(line)).mkdir()
        noise = random.uniform(10, 1000, _TAKES + 1)
        for take, level in enumerate(noise):
            samples = sound + level * hiss[random.integers(len(sound)) :][: len(sound)]
            wavfile.write(folder / f"{line}/{take}.wav", RATE, samples.astype(np.int16))
        clips = [f"{line}/{take}.wav" for take in range(_TAKES + 1)]
        rows += [(clips[a], clips[b], clips[-1], "AB"[int(noise[a] > noise[b])]) for a, b in _PER_LINE]
    table = pd.DataFrame(rows, columns=["candidate_a", "candidate_b", "reference", "verdict"])
    table = table.assign(pair_id=table.index, split=np.where(table.index < _VOTED, "dev", "train"))
    table.drop(columns="verdict").to_csv(folder / "pairs.csv", index=False)
    votes = table[["pair_id", "verdict"]][:_VOTED].assign(rater="simulated", dimension="overall")
    votes.to_csv(folder / "votes.csv", index=False)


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
