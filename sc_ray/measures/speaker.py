"""Likeness of voices, from Resemblyzer's speaker encoder.

The weights are read from its wheel. The package is not imported, because its voice detector needs
`pkg_resources`, which current setuptools no longer has.
"""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level
from sc_ray.runtime.weights import wheel_file

_WINDOW_FRAMES = 160
_QUIET_DB = 35


def _load() -> Analyser:
    import torch
    from transformers.audio_utils import mel_filter_bank

    network = torch.nn.ModuleDict(
        {"lstm": torch.nn.LSTM(40, 256, 3, batch_first=True), "linear": torch.nn.Linear(256, 256)}
    )
    weights = torch.load(wheel_file("resemblyzer", "resemblyzer/pretrained.pt"), "cpu", weights_only=True)
    network.load_state_dict({name: weights["model_state"][name] for name in network.state_dict()})
    filters = torch.tensor(mel_filter_bank(201, 40, 0, RATE / 2, RATE, "slaney", "slaney")).float()

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        wave = torch.from_numpy(at_level(samples, -25))
        spectrum = torch.stft(wave, 400, 160, window=torch.hann_window(400), return_complex=True)
        mels = spectrum.abs().square().T @ filters
        power = mels.sum(dim=1)
        mels = mels[power >= power.quantile(0.95) * 10 ** (-_QUIET_DB / 10)]
        spare = max(0, len(mels) - _WINDOW_FRAMES)
        starts = np.linspace(0, spare, -(-2 * spare // _WINDOW_FRAMES) + 1).astype(int)
        _, (states, _) = network["lstm"](torch.stack([mels[at : at + _WINDOW_FRAMES] for at in starts]))
        parts = torch.nn.functional.normalize(network["linear"](states[-1]).relu())
        return {"embedding": torch.nn.functional.normalize(parts.mean(dim=0), dim=0).numpy()}

    return analyse


VOICE = Analysis("resemblyzer-1", _load)


def _cosine(heard: Heard) -> float:
    return float(heard.clip["embedding"] @ heard.reference["embedding"])


MEASURES = (
    Measure(
        "voice_match",
        "likeness to the reference voice",
        ("speaker",),
        VOICE,
        _cosine,
        direction=1,
        reference="reference",
    ),
    Measure(
        "target_voice_match",
        "likeness to the speaker's own voice in this language",
        ("speaker",),
        VOICE,
        _cosine,
        direction=1,
        reference="target_reference",
    ),
)
