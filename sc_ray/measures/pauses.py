"""Pace and pauses, from the Silero voice activity detector."""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level


def _load() -> Analyser:
    import torch

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # Importing silero_vad limits the whole process to one thread.
    model = silero_vad.load_silero_vad(sequence=True)

    def analyse(samples: np.ndarray) -> Arrays:
        spans = silero_vad.get_speech_timestamps_sequence(at_level(samples, -25), model)
        return {"spans": np.array([[span["start"], span["end"]] for span in spans]).reshape(-1, 2) / RATE}

    return analyse


SPEECH = Analysis("silero-1", _load)


def _pause_seconds(heard: Heard) -> float | None:
    spans = heard.clip["spans"]
    return float((spans[1:, 0] - spans[:-1, 1]).sum()) if len(spans) else None


def _letters_per_second(heard: Heard) -> float | None:
    spans = heard.clip["spans"]
    return float(sum(map(str.isalnum, heard.text)) / (spans[-1, 1] - spans[0, 0])) if len(spans) else None


MEASURES = (
    Measure("pause_seconds", "time in pauses in seconds", ("timing",), SPEECH, _pause_seconds),
    Measure(
        "speaking_rate",
        "pace in letters per second",
        ("timing",),
        SPEECH,
        _letters_per_second,
        accepts_text=lambda text: any(map(str.isalnum, text)),
    ),
)
