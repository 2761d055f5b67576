"""Measures of the waveform's level over time. They need no model."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import contour_distance

_FRAME = RATE // 50


def _analyse(samples: np.ndarray) -> Arrays:
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    return {"seconds": np.array(len(samples) / RATE), "envelope": frames.std(axis=1)}


LEVEL = Analysis("level-1", lambda: _analyse)


def _duration_and_envelope(heard: Heard) -> float:
    ours, theirs = (
        clip["envelope"] / max(clip["envelope"].max(), 1e-9) for clip in (heard.clip, heard.reference)
    )
    return float(abs(heard.clip["seconds"] / heard.reference["seconds"] - 1)) + contour_distance(ours, theirs)


def _noise_margin_db(heard: Heard) -> float:
    floor, speech = np.percentile(20 * np.log10(heard.clip["envelope"] + 1e-5), [5, 95])
    return float(speech - floor)


MEASURES = (
    Measure(
        "duration_envelope",
        "departure from the reference's length and rhythm",
        ("timing",),
        LEVEL,
        _duration_and_envelope,
        reference="reference",
    ),
    Measure("noise_margin", "level above the background in dB", ("artifacts",), LEVEL, _noise_margin_db),
)
