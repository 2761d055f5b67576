"""Small operations on signals that several measures share."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Heard

_MAX_ALIGNED_FRAMES = 1500
_LEVEL_DBFS = -25


def windows(samples: np.ndarray, seconds: float) -> list[np.ndarray]:
    """The whole clip in equal parts no longer than `seconds`, for models with a limited reach."""
    return np.array_split(samples, -(-len(samples) // round(seconds * RATE)))


def shortened(frames: np.ndarray) -> np.ndarray:
    """Average neighbouring frames of a long clip, since aligning costs the square of the length."""
    if len(frames) <= _MAX_ALIGNED_FRAMES:
        return frames
    return np.stack([part.mean(axis=0) for part in np.array_split(frames, _MAX_ALIGNED_FRAMES)])


def warped_cost(costs: np.ndarray) -> float:
    """Dynamic time warping over a matrix of frame distances: the cheapest path per frame of mean length."""
    totals = np.cumsum(costs[0], dtype=float)
    for row in costs[1:]:
        arrive = np.minimum(totals, np.concatenate(([np.inf], totals[:-1])))
        # Steps along the row depend on each other; a running minimum takes them all at once.
        along = np.cumsum(row, dtype=float)
        totals = along + np.minimum.accumulate(arrive + row - along)
    return float(2 * totals[-1] / sum(costs.shape))


def contour_distance(first: np.ndarray, second: np.ndarray) -> float:
    return warped_cost(np.abs(shortened(first)[:, None] - shortened(second)[None, :]))


def at_level(samples: np.ndarray) -> np.ndarray:
    return (samples * (10 ** (_LEVEL_DBFS / 20) / np.sqrt(np.mean(np.square(samples))))).astype(np.float32)


def standardised(samples: np.ndarray) -> np.ndarray:
    return (samples - samples.mean()) / samples.std()


def embedding_cosine(heard: Heard) -> float:
    ours, theirs = heard.clip["embedding"], heard.reference["embedding"]
    return float(ours @ theirs / (np.linalg.norm(ours) * np.linalg.norm(theirs)))


def is_within(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """`spans` are rows of a start and an end, in order and apart."""
    return np.searchsorted(spans.ravel(), times, side="right") % 2 == 1
