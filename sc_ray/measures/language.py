"""How much a clip sounds like its language, from SpeechBrain's VoxLingua107 classifier.

The SpeechBrain package needs torchaudio, whose PyPI build stops transformers from importing beside a CPU-only
torch. So the ECAPA-TDNN runs here straight from its weights. Tensors are channels by frames.
"""

import re
from typing import TYPE_CHECKING

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import windows
from sc_ray.runtime.weights import HubModel, default_device

if TYPE_CHECKING:
    from torch import Tensor

VOXLINGUA = HubModel(
    "speechbrain/lang-id-voxlingua107-ecapa",
    "main",
    ("embedding_model.ckpt", "classifier.ckpt", "label_encoder.txt"),
)
_OLD_CODES = {"iw": "he", "jw": "jv"}
_BANDS, _BRANCHES = 60, 8


def _filters() -> np.ndarray:
    """Triangles on the mel scale, each as wide above its centre as below."""
    edges_hz = 700 * (np.geomspace(1, 1 + RATE / 2 / 700, _BANDS + 2) - 1)
    offsets_hz = np.linspace(0, RATE / 2, 201) - edges_hz[1:-1, None]
    return (1 - np.abs(offsets_hz) / np.diff(edges_hz)[:-1, None]).clip(0).astype(np.float32)


def _posteriors(weights: dict[str, "Tensor"], bands: "Tensor") -> "Tensor":
    import torch
    from torch.nn import functional

    def conv(name: str, x: "Tensor", dilation: int = 1) -> "Tensor":
        kernel = weights[f"{name}.conv.weight"]
        padded = functional.pad(x, [dilation * (kernel.shape[2] // 2)] * 2, "reflect")
        return functional.conv1d(padded, kernel, weights[f"{name}.conv.bias"], dilation=dilation)

    def norm(name: str, x: "Tensor") -> "Tensor":
        mean, variance, gain, bias = (
            weights[f"{name}.norm.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(x[None], mean, variance, gain, bias)[0]

    def layer(name: str, x: "Tensor", dilation: int = 1) -> "Tensor":
        return norm(f"{name}.norm", conv(f"{name}.conv", x, dilation).relu())

    def moments(x: "Tensor", shares: "Tensor") -> "Tensor":
        mean = (shares * x).sum(dim=1, keepdim=True)
        return torch.cat(
            [mean, (shares * (x - mean).square()).sum(dim=1, keepdim=True).clamp(min=1e-12).sqrt()]
        )

    stages = [layer("blocks.0", bands)]
    for number in (1, 2, 3):
        block = f"blocks.{number}"
        branches = list(layer(f"{block}.tdnn1", stages[-1]).chunk(_BRANCHES))
        for n in range(1, _BRANCHES):
            heard = branches[n] + (branches[n - 1] if n > 1 else 0)
            branches[n] = layer(f"{block}.res2net_block.blocks.{n - 1}", heard, dilation=number + 1)
        x = layer(f"{block}.tdnn2", torch.cat(branches))
        squeezed = conv(f"{block}.se_block.conv1", x.mean(dim=1, keepdim=True)).relu()
        stages.append(stages[-1] + x * conv(f"{block}.se_block.conv2", squeezed).sigmoid())
    x = layer("mfa", torch.cat(stages[1:]))
    context = moments(x, torch.full_like(x, 1 / x.shape[1])).expand(-1, x.shape[1])
    attention = conv("asp.conv", layer("asp.tdnn", torch.cat([x, context])).tanh()).softmax(dim=1)
    x = conv("fc", norm("asp_bn", moments(x, attention)))[:, 0]
    for normalise, linear in (("norm", "DNN.block_0.linear"), ("DNN.block_0.norm", "out")):
        x = norm(normalise, functional.leaky_relu(x))
        x = functional.linear(x, weights[f"{linear}.w.weight"], weights[f"{linear}.w.bias"])
    return x.softmax(dim=0)


def _load() -> Analyser:
    import torch

    device, filters = default_device(), torch.tensor(_filters())
    embedding, classifier, labels = (VOXLINGUA.folder() / name for name in VOXLINGUA.files)
    weights = torch.load(embedding, device, weights_only=True) | torch.load(
        classifier, device, weights_only=True
    )
    # Its lines read: 'ja: Japanese' => 45
    codes = {
        int(n): code
        for code, n in re.findall(r"^.(\w+):.* => (\d+)$", labels.read_text("utf-8"), re.MULTILINE)
    }
    names = np.array([_OLD_CODES.get(codes[number], codes[number]) for number in range(len(codes))])

    def classify(samples: np.ndarray) -> torch.Tensor:
        window = torch.hamming_window(400)
        spectrum = torch.stft(
            torch.tensor(samples), 400, 160, window=window, pad_mode="constant", return_complex=True
        )
        bands = 10 * (filters @ spectrum.abs().square()).clamp(min=1e-10).log10()
        bands = bands.clamp(min=bands.max() - 80)
        return _posteriors(weights, (bands - bands.mean(dim=1, keepdim=True)).to(device)).cpu()

    def analyse(samples: np.ndarray) -> Arrays:
        return {
            "codes": names,
            "posteriors": np.mean([classify(part).numpy() for part in windows(samples, 30)], axis=0),
        }

    return analyse


def _posterior(heard: Heard) -> float | None:
    found = heard.clip["posteriors"][heard.clip["codes"] == heard.language]
    return float(found[0]) if len(found) else None


MEASURES = (
    Measure(
        "language_match",
        "likeness to speech in its language",
        ("pronunciation",),
        Analysis("voxlingua-1", _load),
        _posterior,
        direction=1,
        accepts_language=bool,
    ),
)
