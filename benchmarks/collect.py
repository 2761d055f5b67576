"""`pairs` and `import` on many files, through the command, and a listening test under many raters."""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import urllib3

import sc_ray
from benchmarks.timing import timed
from sc_ray.data.votes import read_votes
from sc_ray.recipe.demo import DATA

_SYSTEMS, _SPEAKERS, _LISTENERS, _RATERS = 4, 200, 10, 50


def collect(files: int = 100_000) -> None:
    """The files are empty, since neither command opens them. A fifth of them are references."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [f"speaker{n % _SPEAKERS}/line{n}" for n in range(files // (_SYSTEMS + 1))]
        systems = [f"system{n}" for n in range(_SYSTEMS)]
        for path in (folder / system / f"{line}.wav" for system in [*systems, "reference"] for line in lines):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        pd.DataFrame({"line_id": lines, "text": [f"Line {n}." for n in range(len(lines))]}).to_csv(
            folder / "lines.csv"
        )
        scores = pd.MultiIndex.from_product(
            [range(_LISTENERS), systems, lines], names=["rater", "system", "line"]
        )
        pd.DataFrame({"score": np.random.default_rng(0).integers(1, 6, len(scores))}, scores).to_csv(
            folder / "mos.csv"
        )
        known = ["--reference", "reference", "--lines", "lines.csv"]
        figures = {
            "pairs_s": _command(folder, "pairs", *systems, *known, "--out", "pairs.csv"),
            "import_s": _command(folder, "import", "mos.csv", "--audio", ".", *known, "--out", "past"),
        }
        print(json.dumps(figures | _listening(folder / "test")))


def _command(folder: Path, *arguments: str) -> float:
    command = [sys.executable, "-m", "sc_ray", *arguments]
    done, seconds = timed(
        lambda: subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    )
    print(done.stdout.splitlines()[-1])
    return seconds


def _listening(out: Path) -> dict[str, float]:
    """Raters who fetch each turn and its audio and answer it, with no pause."""
    pool = urllib3.PoolManager(maxsize=_RATERS)

    def rate(link: str) -> list[float]:
        listed, waits = pool.request("GET", f"{link}/turns").json(), []
        answers = {question["name"]: "A" for question in listed["forms"]["en"]["questions"]}
        for url in (f"{link}/turns/{turn['key']}" for turn in listed["turns"]):
            for place in range(len(pool.request("GET", url).json()["sounds"])):
                pool.request("GET", f"{url}/{place}")
            waits.append(timed(lambda url=url: pool.request("PUT", url, json={"answers": answers}))[1])
        return waits

    with (
        sc_ray.annotate(DATA / "pairs.csv", out, _RATERS) as test,
        test.serve(0) as (_, links),
        ThreadPoolExecutor(_RATERS) as raters,
    ):
        waits, seconds = timed(lambda: np.concatenate(list(raters.map(rate, links.values()))))
    if read_votes(out / "votes.csv").dimension.eq("overall").sum() != len(waits):
        raise SystemExit("A vote was lost.")
    return {
        "answers": len(waits),
        "answers_per_s": len(waits) / seconds,
        "save_p95_s": np.percentile(waits, 95),
    }
