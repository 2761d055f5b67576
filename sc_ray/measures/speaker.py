"""Likeness of voices, from the speaker encoders of Resemblyzer and WeSpeaker.

Resemblyzer's weights are read from its wheel. The package is not imported, because its voice detector needs
`pkg_resources`, which current setuptools no longer has.
"""

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Measure
from sc_ray.measures.signals import at_level, embedding_cosine, windows
from sc_ray.runtime.weights import HubModel, wheel_file

WESPEAKER = HubModel("Wespeaker/wespeaker-voxceleb-resnet34", "main", ("voxceleb_resnet34.onnx",))
_REFERENCES = {
    "reference": "likeness to the reference voice",
    "target_reference": "likeness to the speaker's own voice in this language",
}
_WINDOW_FRAMES = 160
_QUIET_DB = 35


def _load_resemblyzer() -> Analyser:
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
        wave = torch.from_numpy(at_level(samples))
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


def _load_wespeaker() -> Analyser:
    import kaldi_native_fbank as kaldi
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(WESPEAKER.folder() / WESPEAKER.files[0], options)
    features = kaldi.FbankOptions()
    features.mel_opts.num_bins, features.frame_opts.dither, features.frame_opts.window_type = 80, 0, "hamming"

    def embed(samples: np.ndarray) -> np.ndarray:
        bank = kaldi.OnlineFbank(features)
        bank.accept_waveform(RATE, (samples * 2**15).tolist())
        frames = np.stack([bank.get_frame(number) for number in range(bank.num_frames_ready)])
        return session.run(["embs"], {"feats": (frames - frames.mean(axis=0))[None]})[0][0]

    return lambda samples: {"embedding": np.mean([embed(part) for part in windows(samples, 30)], axis=0)}


MEASURES = tuple(
    Measure(name, phrase, ("speaker",), analysis, embedding_cosine, direction=1, reference=reference)
    for analysis, names in (
        (Analysis("resemblyzer-1", _load_resemblyzer), ("voice_match", "target_voice_match")),
        (Analysis("wespeaker-1", _load_wespeaker), ("wespeaker_match", "wespeaker_target_match")),
    )
    for name, (reference, phrase) in zip(names, _REFERENCES.items(), strict=True)
)
