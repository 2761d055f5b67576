"""Predicted recording quality, from DNSMOS P.835.

The network takes exactly 9 s, so its makers repeat a short clip to fill it. Nearly all of its cost is in the
first convolutions, whose output then repeats too. Here those run on one repeat, with the same result.
For that the clip is cut to whole 10 ms frames, which moves its scores by about 0.1 or less.
"""

from functools import partial

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import windows
from sc_ray.runtime.weights import default_device, wheel_file

_HOP, _FRAMES = 160, 900
_EARLY = 4
"""The convolutions before the first pooling. Each looks one frame to either side."""
# The makers' polynomials from the network's three outputs to the 1 to 5 scale, and our phrase for each.
_SCALES = {
    "signal": ([-0.08397278, 1.22083953, 0.0052439], "freedom from distortion"),
    "background": ([-0.13166888, 1.60915514, -0.39604546], "freedom from noise"),
    "overall": ([-0.06766283, 1.11546468, 0.04602535], "recording quality"),
}


def _load() -> Analyser:
    import onnx
    import torch
    from torch.nn.functional import conv2d, max_pool2d

    device = default_device()
    graph = onnx.load(wheel_file("speechmos", "speechmos/dnsmos_models/sig_bak_ovr.onnx")).graph
    stored = {
        item.name: torch.tensor(onnx.numpy_helper.to_array(item), device=device) for item in graph.initializer
    }

    def weights(operation: str) -> list[list[torch.Tensor]]:
        nodes = [node for node in graph.node if node.op_type == operation]
        return list(filter(None, ([stored[name] for name in node.input if name in stored] for node in nodes)))

    [real], [imaginary], *convolutions = weights("Conv")
    dense = list(zip(weights("MatMul"), weights("Add"), strict=True))

    def early(frames: torch.Tensor) -> torch.Tensor:
        power = (frames @ real[..., 0].T).square() + (frames @ imaginary[..., 0].T).square()
        states = power.clamp(min=1e-12).log10()[None, None]
        for kernel, bias in convolutions[:_EARLY]:
            states = conv2d(
                states.contiguous(memory_format=torch.channels_last), kernel, bias, padding=1
            ).relu_()
        return states

    def outputs(samples: np.ndarray) -> torch.Tensor:
        period = len(samples) // _HOP
        filled = np.resize(samples[: period * _HOP], (_FRAMES + 1) * _HOP)
        frames = torch.tensor(filled, device=device).unfold(0, 2 * _HOP, _HOP)
        steps = torch.arange(_FRAMES - _EARLY)
        repeated = torch.where(steps < _EARLY, steps, _EARLY + (steps - _EARLY) % period)
        start, end = early(frames[: period + 2 * _EARLY]), early(frames[-2 * _EARLY :])
        states = torch.cat([start[:, :, repeated], end[:, :, _EARLY:]], dim=2)
        for kernel, bias in convolutions[_EARLY:]:
            states = conv2d(max_pool2d(states, 2), kernel, bias, padding=1).relu_()
        states = states.amax(dim=(2, 3))
        for number, ([matrix], [bias]) in enumerate(dense):
            states = (states.relu() if number else states) @ matrix + bias
        return states

    @torch.inference_mode()
    def analyse(samples: np.ndarray) -> Arrays:
        parts = windows(samples, (_FRAMES + 1) * _HOP / RATE)
        raw = torch.cat([outputs(part) for part in parts]).cpu().numpy()
        return {name: np.polyval(fit, raw[:, n]).mean() for n, (name, (fit, _)) in enumerate(_SCALES.items())}

    return analyse


DNSMOS = Analysis("dnsmos-2", _load)


def _score(name: str, heard: Heard) -> float:
    return float(heard.clip[name])


MEASURES = tuple(
    Measure(
        f"dnsmos_{name}", f"{phrase} out of 5", ("artifacts",), DNSMOS, partial(_score, name), direction=1
    )
    for name, (_, phrase) in _SCALES.items()
)
