import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd

from sc_ray.data.study import Study
from sc_ray.evaluation.evaluate import score_predictions
from sc_ray.recipe.demo import DATA

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
STORED = ROOT / "tests" / "stored"
SCALED = STORED / "scaled-2"
"""A stored judge that scores recordings."""
COMMAND = [sys.executable, "-m", "sc_ray"]
QUICK = "measure.measures=[duration_envelope, noise_margin]"
"""Measures that load no model."""


def command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def speech(name):
    return DATA / "audio" / f"{name}.ogg"


def tone(seconds=1.0, rate=16_000, hz=220):
    return (0.3 * np.sin(2 * np.pi * hz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def write_audio(path, samples, rate=16_000, codec="pcm_s16le", layout="mono"):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        channels = np.tile(samples.astype(np.float32), (av.AudioLayout(layout).nb_channels, 1))
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def votes_of(panels, dimension="overall"):
    """Votes from strings such as "AATB", one for each pair."""
    words = {"A": "A", "B": "B", "T": "Tie", "-": ""}
    rows = [
        (f"p{pair}", f"r{rater}", dimension, words[vote])
        for pair, panel in enumerate(panels)
        for rater, vote in enumerate(panel)
    ]
    return pd.DataFrame(rows, columns=["pair_id", "rater", "dimension", "verdict"])


def scored(answers, panels, dimension="overall", against=None, **columns):
    """The evaluation of a judge's `answers`, a table or a string. `columns` are those of the pairs."""
    votes = votes_of(panels, dimension)
    pairs = pd.DataFrame({"pair_id": votes.pair_id.unique(), **columns})
    predictions = answers if isinstance(answers, pd.DataFrame) else votes_of(answers, dimension)
    return score_predictions(predictions, Study(pairs, votes), against)
