"""Distances from the reference in the layers of Whisper's encoder, aligned in time."""

from functools import partial

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import at_level, shortened, warped_cost, windows
from sc_ray.measures.transcript import BASE
from sc_ray.runtime.weights import default_device, load_pretrained

LAYERS = {1: "texture", 4: "delivery"}


def _load() -> Analyser:
    import torch
    from torch.nn.functional import gelu
    from transformers import WhisperFeatureExtractor, WhisperModel

    encoder = load_pretrained(WhisperModel, BASE.folder()).encoder.to(default_device())
    extractor = WhisperFeatureExtractor()

    def encode(samples: np.ndarray) -> dict[str, torch.Tensor]:
        # The encoder's own forward insists on 30 s of padding, which is most of the work for a short clip.
        mels = extractor(samples, sampling_rate=RATE, padding="longest", return_tensors="pt").input_features
        states = gelu(encoder.conv2(gelu(encoder.conv1(mels.to(encoder.device))))).mT
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        kept = {}
        for depth, layer in enumerate(encoder.layers[: max(LAYERS)], 1):
            states = layer(states, attention_mask=None)
            if depth in LAYERS:
                kept[LAYERS[depth]] = states[0] - encoder.embed_positions.weight[: states.shape[1]]
        return kept

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        parts = [encode(part) for part in windows(at_level(samples), 30)]
        layers = {name: torch.cat([part[name] for part in parts]).cpu().numpy() for name in LAYERS.values()}
        return {name: shortened(states).astype(np.float16) for name, states in layers.items()}

    return analyse


STATES = Analysis("whisper-base-2", _load)


def _distance(layer: str, heard: Heard) -> float:
    ours, theirs = (clip[layer].astype(np.float32) for clip in (heard.clip, heard.reference))
    lengths = np.outer(np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1))
    return warped_cost(1 - ours @ theirs.T / lengths)


MEASURES = tuple(
    Measure(
        f"{layer}_distance",
        f"distance from the reference's {layer}",
        ("emotion", "artifacts"),
        STATES,
        partial(_distance, layer),
        direction=-1,
        reference="reference",
    )
    for layer in LAYERS.values()
)
