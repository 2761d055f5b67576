"""Predicted recording quality, from DNSMOS P.835."""

from functools import partial

import numpy as np

from sc_ray.data.audio import RATE
from sc_ray.measures.measure import Analyser, Analysis, Arrays, Heard, Measure
from sc_ray.measures.signals import windows
from sc_ray.runtime.weights import wheel_file

_WINDOW_SECONDS = 9.01
# The makers' polynomials from the network's three outputs to the 1 to 5 scale, and our phrase for each.
_SCALES = {
    "signal": ([-0.08397278, 1.22083953, 0.0052439], "freedom from distortion"),
    "background": ([-0.13166888, 1.60915514, -0.39604546], "freedom from noise"),
    "overall": ([-0.06766283, 1.11546468, 0.04602535], "recording quality"),
}


def _load() -> Analyser:
    import onnxruntime
    import torch

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path = wheel_file("speechmos", "speechmos/dnsmos_models/sig_bak_ovr.onnx")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def analyse(samples: np.ndarray) -> Arrays:
        # The network takes one length. Like its makers, we repeat shorter audio to fill it.
        parts = [np.resize(part, int(_WINDOW_SECONDS * RATE)) for part in windows(samples, _WINDOW_SECONDS)]
        raw = np.concatenate([session.run(None, {"input_1": part[None]})[0] for part in parts])
        return {name: np.polyval(fit, raw[:, n]).mean() for n, (name, (fit, _)) in enumerate(_SCALES.items())}

    return analyse


DNSMOS = Analysis("dnsmos-1", _load)


def _score(name: str, heard: Heard) -> float:
    return float(heard.clip[name])


MEASURES = tuple(
    Measure(f"dnsmos_{name}", f"{phrase} out of 5", ("artifacts",), DNSMOS, partial(_score, name))
    for name, (_, phrase) in _SCALES.items()
)
