"""Speech systems for `synthesize`."""

import os
from pathlib import Path

import numpy as np

from tests.helpers import tone

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"


def piper_files(**options):
    from huggingface_hub import hf_hub_download

    return [
        hf_hub_download("rhasspy/piper-voices", VOICE + end, **options) for end in (".onnx", ".onnx.json")
    ]


class Piper:
    def __init__(self):
        from piper_tts import PiperVoice

        self.voice = PiperVoice.load(*piper_files(local_files_only=True))

    def __call__(self, text):
        samples = np.concatenate([chunk.audio_float_array for chunk in self.voice.synthesize(text)])
        return samples, self.voice.config.sample_rate


def hum(text, reference, seed):
    """It fails on the text in FAIL_ON, and is interrupted on that in STOP_ON."""
    if text == os.environ.get("STOP_ON"):
        raise KeyboardInterrupt
    if text == os.environ.get("FAIL_ON"):
        raise ValueError("No such word.")
    return 5 * tone(
        0.2, hz=100 + seed % 500 + (len(Path(reference).read_bytes()) % 7 if reference else 0)
    ), 16_000
