"""Predicted naturalness of synthetic speech: UTMOS22's strong learner, and NISQA-TTS.

Neither has a package. Their published weights run here on torch's and transformers' own layers.
"""

import re

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import windows
from sc_ray.runtime.weights import checkpoint_at, default_device, load_state

UTMOS_URL = "https://github.com/tarepan/SpeechMOS/releases/download/v1.0.0/utmos22_strong_step7459_v1.pt"
NISQA_URL = "https://github.com/gabrielmittag/NISQA/raw/fe84f0f252abec382b24367d5b22498a7ce34dbb/weights/nisqa_tts.tar"
# From fairseq's names for wav2vec 2.0 to those of transformers.
_RENAMES = (
    (r"(conv_layers\.\d)\.0\.", r"\1.conv."),
    (r"(conv_layers\.0)\.2\.", r"\1.layer_norm."),
    (r"^wav2vec2\.layer_norm", "wav2vec2.feature_projection.layer_norm"),
    (r"post_extract_proj", "feature_projection.projection"),
    (r"pos_conv\.0", "pos_conv_embed.conv"),
    (r"weight_g$", "parametrizations.weight.original0"),
    (r"weight_v$", "parametrizations.weight.original1"),
    (r"self_attn_layer_norm", "layer_norm"),
    (r"self_attn", "attention"),
    (r"fc1", "feed_forward.intermediate_dense"),
    (r"fc2", "feed_forward.output_dense"),
)
_PATCH_FRAMES = 15
# NISQA's convolutions: the channels that each puts out, and the padding of the pooling after it, if any.
_CONVOLUTIONS = ((16, (0, 1)), (32, (0, 0)), (64, None), (64, (0, 0)), (64, None), (64, None))


def _load_utmos() -> Analyser:
    import torch
    from torch import nn
    from transformers import Wav2Vec2Config, Wav2Vec2Model

    weights, device = checkpoint_at(UTMOS_URL), default_device()
    for old, new in _RENAMES:
        weights = {re.sub(old, new, name): weight for name, weight in weights.items()}
    encoder = Wav2Vec2Model(Wav2Vec2Config(mask_time_prob=0))
    recurrent = nn.LSTM(1024, 512, bidirectional=True)
    head = nn.Sequential(nn.Linear(1024, 2048), nn.ReLU(), nn.Linear(2048, 1))
    load_state(
        nn.ModuleDict({"wav2vec2": encoder, "blstm": recurrent, "projection": head}), weights, "UTMOS"
    ).to(device)
    listener = torch.cat([weights["domain_emb"], weights["judge_emb"]], dim=1).to(device)

    def frame_scores(samples: np.ndarray) -> torch.Tensor:
        states = encoder(torch.tensor(samples, device=device)[None]).last_hidden_state[0]
        return head(recurrent(torch.cat([states, listener.expand(len(states), -1)], dim=1))[0])

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        return {
            "score": (3 + 2 * torch.cat([frame_scores(part) for part in windows(samples, 20)]).mean())
            .cpu()
            .numpy()
        }

    return analyse


def _load_nisqa() -> Analyser:
    import torch
    from torch import nn
    from transformers.audio_utils import mel_filter_bank

    layers = nn.ModuleDict({"fc_out": nn.Linear(768, 20), "linear": nn.Linear(256, 1)})
    layers["lstm"] = nn.LSTM(20, 128, bidirectional=True)
    patch_encoder, channels = nn.Sequential(), 1
    for number, (width, padding) in enumerate(_CONVOLUTIONS, 1):
        layers[f"conv{number}"], layers[f"bn{number}"] = (
            nn.Conv2d(channels, width, 3, padding=1),
            nn.BatchNorm2d(width),
        )
        patch_encoder.extend(nn.Sequential(layers[f"conv{number}"], layers[f"bn{number}"], nn.ReLU()))
        patch_encoder.append(nn.MaxPool2d(2, padding=padding) if padding else nn.Identity())
        channels = width
    saved, device = checkpoint_at(NISQA_URL)["model_state_dict"], default_device()
    load_state(layers, {name.partition(".model.")[2]: weight for name, weight in saved.items()}, "NISQA").to(
        device
    )
    filters = torch.tensor(mel_filter_bank(2049, 48, 0, RATE / 2, RATE, "slaney", "slaney")).float()

    def score(samples: np.ndarray) -> float:
        spectrum = torch.stft(
            torch.tensor(samples), 4096, 160, 320, torch.hann_window(320), return_complex=True
        )
        bands_db = 20 * (filters.T @ spectrum.abs()).clamp(min=1e-4).log10()
        patches = bands_db.clamp(min=bands_db.max() - 80).unfold(1, _PATCH_FRAMES, 1).transpose(0, 1)[:, None]
        _, (last_states, _) = layers["lstm"](layers["fc_out"](patch_encoder(patches.to(device)).flatten(1)))
        return float(layers["linear"](last_states.flatten()))

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        if len(samples) < (_PATCH_FRAMES - 1) * 160:
            return {"score": np.array(np.nan)}
        return {"score": np.array(np.mean([score(part) for part in windows(samples, 30)]))}

    return analyse


def _score(heard: Heard) -> float:
    return float(heard.clip["score"])


MEASURES = tuple(
    Measure(
        name,
        f"{name.upper()} naturalness out of 5",
        ("artifacts",),
        Analysis(f"{name}-1", load),
        _score,
        direction=1,
    )
    for name, load in (("utmos", _load_utmos), ("nisqa", _load_nisqa))
)
