"""The audio encoder. While it is frozen, it runs once for each clip.

What is kept is its output before the projector, which stays valid while the projector is trained.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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
# Frames of 10 ms. A GPU would mostly wait for Python if it got one clip at a time.
_BATCH_FRAMES = {"cpu": 0, "cuda": 12_000}


@dataclass(frozen=True)
class Heard:
    tokens: int
    states: Callable[[], Tensor]
    """One vector for each token. An encoder that is being trained runs at each call."""


@dataclass
class _Encoding:
    digest: str
    tokens: int
    states: Tensor = field(default_factory=Tensor)
    """Empty while the clip waits."""


class Ears:
    def __init__(self, thinker: Thinker, store: Store | None = None) -> None:
        """With a `store`, results outlast the latest few clips and this process."""
        self._thinker = thinker
        self._store = store
        self._recent = LRUCache[str, _Encoding](_RECENT_CLIPS)
        self._waiting: list[tuple[_Encoding, Tensor]] = []
        self.is_frozen = not any(weight.requires_grad for weight in self._weights())

    def hear(self, clip: Clip) -> Heard:
        """A frozen encoder may wait for more clips, until some clip's states are wanted."""
        if not self.is_frozen:
            features = self._features(clip)
            return Heard(self._thinker.audio_tokens(features.shape[1]), partial(self._run, [features]))
        if clip.digest not in self._recent:  # Keyed by content: clips of one length share token ids.
            self._recent[clip.digest] = self._stored(clip) or self._queued(clip)
        encoding = self._recent[clip.digest]
        return Heard(encoding.tokens, partial(self._states, encoding))

    @torch.no_grad()
    def catch_up(self) -> None:
        """Encode the clips that wait."""
        if not self._waiting:
            return
        encodings, features = zip(*self._waiting, strict=True)
        parts = self._run(features).cpu().split([encoding.tokens for encoding in encodings])
        self._waiting.clear()
        for encoding, states in zip(encodings, parts, strict=True):
            encoding.states = states.clone()
            if self._store:
                self._store.put(self._kind, encoding.digest, save({"states": encoding.states}))

    def _states(self, encoding: _Encoding) -> Tensor:
        self.catch_up()
        return encoding.states

    def _weights(self) -> list[Tensor]:
        named = self._thinker.model.audio_tower.named_parameters()
        return [
            weight for name, weight in named if name.partition(".")[0] not in self._thinker.family.projector
        ]

    def _stored(self, clip: Clip) -> _Encoding | None:
        if not (self._store and (data := self._store.get(self._kind, clip.digest))):
            return None
        states = load(data)["states"]
        return _Encoding(clip.digest, len(states), states)

    def _queued(self, clip: Clip) -> _Encoding:
        features = self._features(clip)
        encoding = _Encoding(clip.digest, self._thinker.audio_tokens(features.shape[1]))
        self._waiting.append((encoding, features))
        if sum(each.shape[1] for _, each in self._waiting) > _BATCH_FRAMES[self._thinker.model.device.type]:
            self.catch_up()
        return encoding

    @cached_property
    def _kind(self) -> str:
        """Names the encoder by its weights and settings, whatever the model is called."""
        tower = self._thinker.model.audio_tower
        identity = hashlib.sha256(f"{tower.n_window} {self._thinker.extractor.to_json_string()}".encode())
        for weight in self._weights():
            identity.update(weight.cpu().view(torch.uint8).numpy().tobytes())
        return f"encoder-{identity.hexdigest()[:16]}"

    def _features(self, clip: Clip) -> Tensor:
        samples, extractor = clip.samples(), self._thinker.extractor
        # The stock processor pads every clip to 300 s. Two windows of padding give the same features.
        padded = np.pad(samples, (0, 2 * extractor.n_fft))
        features = extractor(padded, sampling_rate=RATE, padding="longest", truncation=False).input_features
        return torch.from_numpy(features[0][:, : -(-len(samples) // extractor.hop_length)])

    def _run(self, features: Sequence[Tensor]) -> Tensor:
        """The clips' states, end to end. No clip attends to another."""
        thinker, tower = self._thinker, self._thinker.model.audio_tower
        outputs: list[Tensor] = []
        with tower.ln_post.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
            tower(
                torch.cat([*features], dim=1).to(thinker.model.device),
                thinker.tensor([each.shape[1] for each in features]),
            )
        return outputs[0]
