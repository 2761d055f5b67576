"""Pace and pauses, from the Silero voice activity detector."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level, is_within


def _load() -> Analyser:
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # Importing silero_vad limits the whole process to one thread.
    model = silero_vad.load_silero_vad(sequence=True)

    def analyse(samples: np.ndarray) -> Arrays:
        spans = silero_vad.get_speech_timestamps_sequence(at_level(samples), model)
        return {"spans": np.array([[span["start"], span["end"]] for span in spans]).reshape(-1, 2) / RATE}

    return analyse


SPEECH = Analysis("silero-1", _load)


def _pause_seconds(heard: Heard) -> float | None:
    spans = heard.clip["spans"]
    return float((spans[1:, 0] - spans[:-1, 1]).sum()) if len(spans) else None


def _letters_per_second(heard: Heard) -> float | None:
    spans = heard.clip["spans"]
    return float(sum(map(str.isalnum, heard.text)) / (spans[-1, 1] - spans[0, 0])) if len(spans) else None


def _speaking(spans: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Whether there is speech at each fraction of the way from its start to its end."""
    return is_within(spans[0, 0] + fractions * np.ptp(spans), spans)


def _pause_mismatch(heard: Heard) -> float | None:
    if not (len(heard.clip["spans"]) and len(heard.reference["spans"])):
        return None
    fractions = (np.arange(1000) + 0.5) / 1000
    return float(
        np.mean(_speaking(heard.clip["spans"], fractions) != _speaking(heard.reference["spans"], fractions))
    )


def _longest_pause(heard: Heard) -> str:
    """With a reference, among the pauses that it does not share."""
    spans = heard.clip["spans"]
    starts, lengths = spans[:-1, 1], spans[1:, 0] - spans[:-1, 1]
    contrast = ""
    if heard.reference:
        theirs = heard.reference["spans"]
        their_starts, their_ends = (
            (edges - theirs[0, 0]) / np.ptp(theirs) for edges in (theirs[:-1, 1], theirs[1:, 0])
        )
        begins, ends = (
            (edges[:, None] - spans[0, 0]) / np.ptp(spans) for edges in (starts, starts + lengths)
        )
        own = ~((begins < their_ends) & (their_starts < ends)).any(axis=1)
        starts, lengths, contrast = starts[own], lengths[own], "; the reference does not"
    return (
        f"pauses for {lengths.max():.1f} s at {starts[lengths.argmax()]:.1f} s{contrast}"
        if len(starts)
        else ""
    )


MEASURES = (
    Measure(
        "pause_seconds",
        "seconds of pause",
        ("timing",),
        SPEECH,
        _pause_seconds,
        direction=-1,
        locate=_longest_pause,
    ),
    Measure(
        "pause_alignment",
        "share of time out of step with the reference's pauses",
        ("timing",),
        SPEECH,
        _pause_mismatch,
        direction=-1,
        reference="reference",
        locate=_longest_pause,
    ),
    Measure(
        "speaking_rate",
        "pace in letters per second",
        ("timing",),
        SPEECH,
        _letters_per_second,
        accepts_text=lambda text: any(map(str.isalnum, text)),
    ),
)
