"""Distance from the reference's emotion: audEERING's MSP-DIM dimensions, and emotion2vec+ embeddings."""

from functools import partial

import numpy as np
import yaml

from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import embedding_cosine, standardised, windows
from sc_ray.runtime.weights import HubModel, default_device, load_pretrained, load_state

MSP_DIM = HubModel("audeering/wav2vec2-large-robust-12-ft-emotion-msp-dim", "main")
EMOTION2VEC = HubModel("emotion2vec/emotion2vec_plus_large", "main", ("config.yaml", "model.pt"))
_OUTPUTS = ("arousal", "dominance", "valence")


def _load_dimensions() -> Analyser:
    import torch
    from safetensors import safe_open
    from torch.nn.functional import linear
    from transformers import Wav2Vec2Model

    folder, device = MSP_DIM.folder(), default_device()
    model = load_pretrained(Wav2Vec2Model, folder).to(device)
    with safe_open(folder / "model.safetensors", "pt", device=str(device)) as file:
        dense, out = (
            [file.get_tensor(f"classifier.{layer}.{part}") for part in ("weight", "bias")]
            for layer in ("dense", "out_proj")
        )

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        parts = (torch.tensor(part, device=device)[None] for part in windows(standardised(samples), 20))
        pooled = torch.cat([model(part).last_hidden_state[0] for part in parts]).mean(dim=0)
        return dict(zip(_OUTPUTS, linear(linear(pooled, *dense).tanh(), *out).cpu().numpy(), strict=True))

    return analyse


def _load_embedding() -> Analyser:
    import torch
    from funasr.models.emotion2vec.model import Emotion2vec

    folder, device = EMOTION2VEC.folder(), default_device()
    config = yaml.safe_load((folder / "config.yaml").read_text())["model_conf"]
    model = Emotion2vec(
        model_conf=config | {"norm_eps": float(config["norm_eps"])}
    )  # PyYAML reads 1e-05 as text.
    model.modality_encoders["AUDIO"].decoder = None  # Only pre-training has a use for it, or weights.
    saved = torch.load(folder / "model.pt", "cpu", weights_only=True)["model"]
    load_state(
        model, {name.removeprefix("d2v_model."): weight for name, weight in saved.items()}, EMOTION2VEC.name
    )
    model.to(device)

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        wave = standardised(samples) if config["normalize"] else samples
        states = [
            model.extract_features(torch.tensor(part, device=device)[None])["x"][0]
            for part in windows(wave, 20)
        ]
        return {"embedding": torch.cat(states).mean(dim=0).cpu().numpy()}

    return analyse


def _mismatch(name: str, heard: Heard) -> float:
    return float(abs(heard.clip[name] - heard.reference[name]))


_DIMENSIONS = Analysis("msp-dim-1", _load_dimensions)
_measure = partial(Measure, dimensions=("emotion",), reference="reference")

MEASURES = (
    *(
        _measure(
            f"{name}_mismatch",
            f"distance from the reference's {name}",
            analysis=_DIMENSIONS,
            compute=partial(_mismatch, name),
            direction=-1,
        )
        for name in ("arousal", "valence")
    ),
    _measure(
        "emotion_match",
        "likeness to the reference's emotion",
        analysis=Analysis("emotion2vec-1", _load_embedding),
        compute=embedding_cosine,
        direction=1,
    ),
)
