"""How often the signal check flags undamaged recordings, and how often it finds a known defect."""

import tempfile
from pathlib import Path

import pandas as pd

import sc_ray
from benchmarks.calls import write_call
from sc_ray.data.audio import Clip
from sc_ray.data.calls import items_of
from sc_ray.data.items import read_recordings
from sc_ray.measures.faults import flags_text
from sc_ray.measures.survey import survey_items


def signals(folder: Path, *, damaged: int = 100, seed: int = 1) -> None:
    """Every recording in the folder, with the agent of a call on the right. Then copies of some of them."""
    clean = _flagged(read_recordings(folder, "right"))
    print(clean[clean["flags"] != ""][["item_id", "flags"]].to_string(index=False))
    print(f"Flagged: {(clean['flags'] != '').sum()} of {len(clean)}")
    with tempfile.TemporaryDirectory() as name:
        clean[clean["flags"] == ""].sample(damaged, random_state=seed).to_csv(
            f"{name}/items.csv", index=False
        )
        sc_ray.degrade(f"{name}/items.csv", f"{name}/out", overrides=[f"degrade.seed={seed}"])
        copies = read_recordings(f"{name}/out/items.csv").query("defect != ''")
        clipped = copies[copies.defect == "clipping"]
        phoned = [
            str(write_call(Path(name, f"{n}.wav"), Clip(path, path).samples(), rate=8000, codec="pcm_mulaw"))
            for n, path in enumerate(clipped.audio)
        ]
        copies = _flagged(
            pd.concat([copies, clipped.assign(audio=phoned, defect="clipping, then a phone line")])
        )
    found = pd.DataFrame(
        {fault: copies["flags"].str.contains(fault) for fault in ("clipping", "dead_air", "truncation")}
    )
    print(found.assign(any=copies["flags"] != "", copies=1).groupby(copies.defect).sum())


def _flagged(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(flags=[flags_text(call.survey.flags) for call in survey_items(items_of(table), True)])
