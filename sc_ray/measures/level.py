"""Measures of the waveform's level over time. They need no model."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import contour_distance

_FRAME = RATE // 50


def _analyse(samples: np.ndarray) -> Arrays:
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    # Clipping flattens a wave: three samples in a row stay at its peak.
    at_peak = np.abs(frames) >= 0.999 * np.abs(samples).max()
    clipped = (at_peak[:, 2:] & at_peak[:, 1:-1] & at_peak[:, :-2]).any(axis=1)
    return {"seconds": np.array(len(samples) / RATE), "envelope": frames.std(axis=1), "clipped": clipped}


LEVEL = Analysis("level-2", lambda: _analyse)


def _duration_and_envelope(heard: Heard) -> float:
    ours, theirs = (
        clip["envelope"] / max(clip["envelope"].max(), 1e-9) for clip in (heard.clip, heard.reference)
    )
    return float(abs(heard.clip["seconds"] / heard.reference["seconds"] - 1)) + contour_distance(ours, theirs)


def _noise_margin_db(heard: Heard) -> float:
    floor, speech = np.percentile(20 * np.log10(heard.clip["envelope"] + 1e-5), [5, 95])
    return float(speech - floor)


def _loudness_mismatch_db(heard: Heard) -> float:
    ours, theirs = (np.percentile(clip["envelope"], 95) + 1e-5 for clip in (heard.clip, heard.reference))
    return float(abs(20 * np.log10(ours / theirs)))


def _clipped_seconds(heard: Heard) -> float:
    return float(heard.clip["clipped"].sum() * _FRAME / RATE)


def _first_clipping(heard: Heard) -> str:
    frames = np.flatnonzero(heard.clip["clipped"])
    return f"first clips at {frames[0] * _FRAME / RATE:.1f} s" if len(frames) else ""


def _lengths(heard: Heard) -> str:
    return f"lasts {heard.clip['seconds']:.1f} s and the reference {heard.reference['seconds']:.1f} s"


MEASURES = (
    Measure(
        "duration_envelope",
        "departure from the reference's length and rhythm",
        ("timing",),
        LEVEL,
        _duration_and_envelope,
        direction=-1,
        reference="reference",
        locate=_lengths,
    ),
    Measure(
        "loudness_mismatch",
        "distance from the reference's loudness in dB",
        ("emotion",),
        LEVEL,
        _loudness_mismatch_db,
        direction=-1,
        reference="reference",
    ),
    Measure(
        "noise_margin",
        "level above the background in dB",
        ("artifacts",),
        LEVEL,
        _noise_margin_db,
        direction=1,
    ),
    Measure(
        "clipping",
        "clipped time in seconds",
        ("artifacts",),
        LEVEL,
        _clipped_seconds,
        direction=-1,
        locate=_first_clipping,
    ),
)
