"""Distances from the reference's spectrum, and bandwidth. They need no model, and suit any language."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level, shortened, warped_cost

_WINDOW, _HOP, _BANDS = 400, 160, 80
_RANGE_DB = 80
_BANDWIDTH_DROP_DB = 50
_SPOT_FRAMES = 20


def _load() -> Analyser:
    from scipy.fft import rfft
    from transformers.audio_utils import mel_filter_bank

    filters = mel_filter_bank(_WINDOW // 2 + 1, _BANDS, 0, RATE / 2, RATE, "slaney", "slaney").astype(
        np.float32
    )
    window = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)

    def analyse(samples: np.ndarray) -> Arrays:
        padded = np.pad(at_level(samples), _WINDOW // 2, mode="reflect")
        power = np.abs(rfft(np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP] * window)) ** 2
        bands_db = 10 * np.log10(power @ filters + 1e-10)
        return {
            "bands_db": shortened(np.maximum(bands_db, bands_db.max() - _RANGE_DB)).astype(np.float16),
            "average_db": 10 * np.log10(power.mean(axis=0) + 1e-7),
            "seconds": np.array(len(samples) / RATE),
        }

    return analyse


SPECTRUM = Analysis("spectrum-1", _load)
View = Callable[[np.ndarray], np.ndarray]


def _cepstrum(bands_db: np.ndarray) -> np.ndarray:
    from scipy.fft import dct

    return dct(bands_db, norm="ortho")[:, 1:14] * np.sqrt(13 / _BANDS)


# Each measure's name, its phrase, its dimensions, and what it sees of the bands.
_VIEWS: tuple[tuple[str, str, tuple[str, ...], View], ...] = (
    ("spectrum_distance", "sound", ("emotion", "artifacts"), lambda bands: bands),
    ("timbre_distance", "tone colour", ("speaker", "emotion", "artifacts"), _cepstrum),
    ("movement_distance", "changes of sound", ("emotion", "timing"), lambda bands: bands[2:] - bands[:-2]),
    (
        "energy_distance",
        "rise and fall",
        ("emotion", "timing"),
        lambda bands: bands.mean(axis=1, keepdims=True),
    ),
)


def _frame_distances(view: View, heard: Heard) -> np.ndarray:
    """The root mean square difference in dB between each of the clip's frames and each of the reference's."""
    from scipy.spatial.distance import cdist

    ours, theirs = (view(clip["bands_db"].astype(float)) for clip in (heard.clip, heard.reference))
    return cdist(ours, theirs) / np.sqrt(ours.shape[1])


def _distance(view: View, heard: Heard) -> float:
    return warped_cost(_frame_distances(view, heard))


def _least_alike(view: View, heard: Heard) -> str:
    nearest = _frame_distances(view, heard).min(axis=1)
    frame = np.convolve(nearest, np.ones(min(_SPOT_FRAMES, len(nearest))), mode="same").argmax()
    return f"is least like the reference at {frame / len(nearest) * heard.clip['seconds']:.1f} s"


def _balance_distance(heard: Heard) -> float:
    return float(np.abs(heard.clip["average_db"] - heard.reference["average_db"]).mean())


def _bandwidth_khz(heard: Heard) -> float:
    levels = heard.clip["average_db"]
    return float(np.flatnonzero(levels > levels.max() - _BANDWIDTH_DROP_DB)[-1] * RATE / _WINDOW / 1000)


MEASURES = (
    *(
        Measure(
            name,
            f"distance from the reference's {what} in dB",
            dimensions,
            SPECTRUM,
            partial(_distance, view),
            direction=-1,
            reference="reference",
            locate=partial(_least_alike, view),
        )
        for name, what, dimensions, view in _VIEWS
    ),
    Measure(
        "balance_distance",
        "distance from the reference's balance of bass and treble in dB",
        ("artifacts",),
        SPECTRUM,
        _balance_distance,
        direction=-1,
        reference="reference",
    ),
    Measure("bandwidth", "bandwidth in kHz", ("artifacts",), SPECTRUM, _bandwidth_khz, direction=1),
)
