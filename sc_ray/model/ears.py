"""The audio encoder. While it is frozen, it runs once for each clip.

What is kept is its output before the projector, which stays valid while the projector is trained.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from cachetools import LRUCache
from safetensors.torch import load, save
from torch import Tensor

from sc_ray.data.audio import RATE, Clip
from sc_ray.model.thinker import Thinker
from sc_ray.runtime.store import Store

_RECENT_CLIPS = 256


@dataclass(frozen=True)
class Heard:
    tokens: int
    states: Callable[[], Tensor]
    """One vector for each token. An encoder that is being trained runs at each call."""


class Ears:
    def __init__(self, thinker: Thinker, store: Store | None = None) -> None:
        """With a `store`, results outlast the latest few clips and this process."""
        self._thinker = thinker
        self._store = store
        self._recent = LRUCache[str, Tensor](_RECENT_CLIPS)
        self.is_frozen = not any(weight.requires_grad for weight in self._weights())

    def hear(self, clip: Clip) -> Heard:
        if not self.is_frozen:
            features = self._features(clip)
            _, tokens = self._thinker.model.audio_tower._get_feat_extract_output_lengths(features.shape[1])
            return Heard(tokens, partial(self._run, features))
        if clip.digest not in self._recent:  # Keyed by content: clips of one length share token ids.
            self._recent[clip.digest] = self._stored(clip, self._store) if self._store else self._encode(clip)
        states = self._recent[clip.digest]
        return Heard(len(states), lambda: states)

    def _weights(self) -> list[Tensor]:
        named = self._thinker.model.audio_tower.named_parameters()
        return [weight for name, weight in named if name.partition(".")[0] not in self._thinker.projector]

    def _stored(self, clip: Clip, store: Store) -> Tensor:
        if data := store.get(self._kind, clip.digest):
            return load(data)["states"]
        states = self._encode(clip)
        store.put(self._kind, clip.digest, save({"states": states}))
        return states

    @cached_property
    def _kind(self) -> str:
        """Names the encoder by its weights and settings, whatever the model is called."""
        tower = self._thinker.model.audio_tower
        identity = hashlib.sha256(f"{tower.n_window} {self._thinker.extractor.to_json_string()}".encode())
        for weight in self._weights():
            identity.update(weight.cpu().view(torch.uint8).numpy().tobytes())
        return f"encoder-{identity.hexdigest()[:16]}"

    @torch.no_grad()
    def _encode(self, clip: Clip) -> Tensor:
        return self._run(self._features(clip)).cpu()

    def _features(self, clip: Clip) -> Tensor:
        samples, extractor = clip.samples(), self._thinker.extractor
        # The stock processor pads every clip to 300 s. Two windows of padding give the same features.
        padded = np.pad(samples, (0, 2 * extractor.n_fft))
        features = extractor(padded, sampling_rate=RATE, padding="longest", truncation=False).input_features
        return torch.from_numpy(features[0][:, : -(-len(samples) // extractor.hop_length)])

    def _run(self, features: Tensor) -> Tensor:
        thinker, tower = self._thinker, self._thinker.model.audio_tower
        outputs: list[Tensor] = []
        with tower.ln_post.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
            tower(features.to(thinker.model.device), thinker.tensor([features.shape[1]]))
        return outputs[0]
