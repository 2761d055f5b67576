"""The built package, away from the checkout."""

import os
import subprocess
import sys
from zipfile import ZipFile

from tests.helpers import COMMAND, QUICK, ROOT


def test_a_wheel_has_every_file_and_runs_a_shipped_config(study, tmp_path):
    build = [sys.executable, "-m", "uv", "build", "--no-build-isolation", "--offline"]
    subprocess.run([*build, "--python", sys.executable, "--out-dir", tmp_path, ROOT], check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    ours, packed = (
        {
            os.path.relpath(f"{folder}/{name}", root)
            for folder, _, names in os.walk(root / "sc_ray", followlinks=True)
            for name in names
            if not name.endswith(".pyc")
        }
        for root in (ROOT, tmp_path / "site")
    )
    assert packed == ours
    tables = ["--pairs", study / "pairs.csv", "--votes", study / "votes.csv"]
    subprocess.run(
        [*COMMAND, "run", "calibrated", *tables, "--out", "../run", "--set", QUICK],
        cwd=tmp_path / "site",
        check=True,
    )
    assert "<style>" in (tmp_path / "run" / "report.html").read_text()


def test_help_loads_no_heavy_library():
    output = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "run", "--help"], capture_output=True, text=True
    )
    assert "Example: sc-ray run" in output.stdout
    assert {"numpy", "pandas", "torch", "ray"}.isdisjoint(output.stderr.split())
