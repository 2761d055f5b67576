"""The frozen audio encoder, run once per clip.

What is kept is its output before the projector, which stays valid while the projector is trained.
"""

import hashlib
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from safetensors.torch import load, save
from torch import Tensor

from sc_ray.data.audio import RATE, Clip
from sc_ray.model.thinker import Thinker
from sc_ray.runtime.store import Store

_RECENT_CLIPS = 256


class Ears:
    def __init__(self, thinker: Thinker, store: Store | None = None) -> None:
        """With a `store`, results outlast the latest few clips and this process."""
        self._thinker = thinker
        self._store = store
        self._recent = LRUCache[str, Tensor](_RECENT_CLIPS)

    def states(self, clip: Clip) -> Tensor:
        """One vector for each of the clip's tokens. Keyed by content: clips of one length share token ids."""
        if clip.digest not in self._recent:
            self._recent[clip.digest] = self._stored(clip, self._store) if self._store else self._encode(clip)
        return self._recent[clip.digest]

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
        for name, weight in tower.named_parameters():
            if not name.startswith("proj."):
                identity.update(weight.cpu().view(torch.uint8).numpy().tobytes())
        return f"encoder-{identity.hexdigest()[:16]}"

    @torch.no_grad()
    def _encode(self, clip: Clip) -> Tensor:
        samples, extractor = clip.samples(), self._thinker.extractor
        tower, device = self._thinker.model.audio_tower, self._thinker.model.device
        # The stock processor pads every clip to 300 s. Two windows of padding give the same features.
        padded = np.pad(samples, (0, 2 * extractor.n_fft))
        features = extractor(padded, sampling_rate=RATE, padding="longest", truncation=False).input_features
        frames = -(-len(samples) // extractor.hop_length)
        outputs: list[Tensor] = []
        with tower.ln_post.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
            tower(torch.from_numpy(features[0][:, :frames]).to(device), self._thinker.tensor([frames]))
        return outputs[0].cpu()
