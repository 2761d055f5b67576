"""Intonation, from the SwiftF0 pitch tracker."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import contour_distance

_MIN_VOICED_FRAMES = 5


def _load() -> Analyser:
    from swift_f0 import SwiftF0

    tracker = SwiftF0(threads=1)

    def analyse(samples: np.ndarray) -> Arrays:
        track = tracker.detect(samples, RATE, fmin=50, fmax=700)
        return {"semitones": 12 * np.log2(track.pitch_hz[track.confidence >= 0.5])}

    return analyse


PITCH = Analysis("swift-f0-1", _load)


def _contours(heard: Heard) -> list[np.ndarray]:
    """Each clip's pitch around its own median, so that a higher voice is not a different tune."""
    contours = [heard.clip["semitones"], heard.reference["semitones"]]
    if min(map(len, contours)) < _MIN_VOICED_FRAMES:
        return []
    return [contour - np.median(contour) for contour in contours]


def _contour_mismatch(heard: Heard) -> float | None:
    return contour_distance(*contours) if (contours := _contours(heard)) else None


def _range_mismatch(heard: Heard) -> float | None:
    ranges = [np.ptp(np.percentile(contour, [10, 90])) for contour in _contours(heard)]
    return float(abs(ranges[0] - ranges[1])) if ranges else None


MEASURES = (
    Measure(
        "pitch_contour",
        "distance from the reference's intonation in semitones",
        ("emotion",),
        PITCH,
        _contour_mismatch,
        direction=-1,
        reference="reference",
    ),
    Measure(
        "pitch_range",
        "distance from the reference's pitch range in semitones",
        ("emotion",),
        PITCH,
        _range_mismatch,
        direction=-1,
        reference="reference",
    ),
)
