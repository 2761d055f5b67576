"""The commands that need no server, on a small study and on ten times the usual size."""

import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Literal

import sc_ray
from benchmarks.study import CHEAP, SYSTEMS, write_study
from benchmarks.timing import timed
from sc_ray.cli.commands import app

Interface = Literal["command", "python"]
_ROOT = Path(__file__).parents[1]
_COMMANDS = {
    "--help": "--help",
    "pairs": f"pairs {' '.join(SYSTEMS)} --reference reference --lines lines.csv --out made.csv",
    "synthesize": "synthesize lines.csv --system benchmarks.study:hum --set synthesize.takes=1 --out takes",
    "annotate": "annotate pairs.csv --raters 5 --out test --report",
    "import": f"import mos.csv {' '.join(f'--audio {name}' for name in SYSTEMS)} --out past",
    "check": "check pairs.csv votes.csv",
    "measure": f"measure pairs.csv --out measures.csv {CHEAP}",
    "calibrate": f"calibrate pairs.csv --votes votes.csv --out judge {CHEAP}",
    "label": "label pairs.csv --judge judge --out labels.jsonl",
    "judge": "judge pairs.csv --judge judge --split test --out predictions.csv",
    "compare": "compare system0/0.wav system1/0.wav --reference reference/0.wav --judge judge",
    "evaluate": "evaluate predictions.csv --votes votes.csv --pairs pairs.csv",
    "rank": "rank votes.csv --pairs pairs.csv",
    "run": f"run calibrated --pairs pairs.csv --votes votes.csv --out run {CHEAP}",
    "export": f"export {_ROOT}/tests/stored/run-2/sft/judge --out merged",
    "calibrate --scores": f"calibrate items.csv --scores scores.csv --out scorer {CHEAP}",
    "score": "score items.csv --judge scorer --out judged.csv",
    "monitor": "monitor judged.csv --items items.csv --baseline system0 --out week",
    "audit": "audit scores.csv judged.csv --rater calibrated --items items.csv --out audit.html",
    "degrade": "degrade items.csv --out degraded",
}
_FINDINGS = (0, 3, 4)
"""The exit statuses of a command that did its work."""


def commands(
    sizes: tuple[int, ...] = (500, 20_000), interfaces: tuple[Interface, ...] = ("command", "python")
) -> None:
    """A size is the number of pairs, of which 30% have votes. The cache is cold at first, and then shared.

    `python` makes the same call in this process, whose imports are done.
    """
    for name in sc_ray.__all__:
        getattr(sc_ray, name)
    for pairs in sizes:
        for interface in interfaces:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                write_study(Path(folder), pairs, pairs * 3 // 10)
                os.environ.update(SC_RAY_CACHE=f"{folder}/store", PYTHONPATH=str(_ROOT))
                seconds = {name: _seconds(line.split(), interface) for name, line in _COMMANDS.items()}
            print(json.dumps({"pairs": pairs, "interface": interface, "seconds": seconds}), flush=True)


def _seconds(arguments: list[str], interface: Interface) -> float:
    status, seconds = timed(lambda: {"command": _apart, "python": _here}[interface](arguments))
    if status not in _FINDINGS:
        raise SystemExit(f"{arguments[0]} failed.")
    return round(seconds, 2)


def _apart(arguments: list[str]) -> int:
    return subprocess.run([sys.executable, "-m", "sc_ray", *arguments], stdout=subprocess.DEVNULL).returncode


def _here(arguments: list[str]) -> object:
    try:
        with redirect_stdout(io.StringIO()):
            return app(arguments)
    except SystemExit as ending:
        return ending.code
