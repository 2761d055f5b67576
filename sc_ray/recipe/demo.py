"""`sc-ray demo`: a run on the synthetic speech and simulated votes that ship in the package."""

from collections.abc import Sequence
from pathlib import Path

from sc_ray.recipe.run import run
from sc_ray.reports.report import Report
from sc_ray.runtime.progress import note
from sc_ray.runtime.storage import Location

DATA = Path(__file__).with_name("demo_data")


def demo(out: Location, overrides: Sequence[str] = ()) -> Report | None:
    note(f"The demo's speech is synthetic and its votes are simulated. Its tables are in {DATA}.")
    return run(DATA / "config.yaml", DATA / "pairs.csv", DATA / "votes.csv", out, overrides=overrides)
