"""One worker's model and optimizer, and its update for any loss that is a sum over reply tokens."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.distributed as dist

from sc_ray.model.adapter import attach_adapter, load_merged
from sc_ray.model.base import Weights
from sc_ray.model.forward import Branch, Trunk, trees
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.weights import fast_dtype
from sc_ray.training.settings import SftSettings
from sc_ray.training.zero import Zero2

Loss = Callable[[Trunk, Sequence[Branch]], torch.Tensor]
# A CPU is fastest with tensors that stay in its caches, and a GPU with large ones.
_TOKENS_PER_FORWARD = {"cpu": 1024, "cuda": 8192}


class Learner:
    def __init__(self, weights: Weights, settings: SftSettings, seed: int, device: torch.device) -> None:
        dtype = fast_dtype(device) if settings.precision == "auto" else getattr(torch, settings.precision)
        self.thinker, self._seed = load_merged(weights, dtype, device), seed
        self._tokens_per_forward = settings.tokens_per_forward or _TOKENS_PER_FORWARD[device.type]
        torch.manual_seed(seed)
        self.adapter = attach_adapter(self.thinker, settings)
        if settings.gradient_checkpointing:
            self.thinker.model.gradient_checkpointing_enable({"use_reentrant": False})
            self.thinker.model.disable_input_require_grads()  # Only the reentrant kind needs them.
        self.trainable = {name: w for name, w in self.adapter.named_parameters() if w.requires_grad}
        self.optimizer = Zero2(self.trainable, settings)

    def update(self, step: int, loss: Loss, branches: Sequence[Branch], rate: float) -> tuple[float, float]:
        """Returns the loss and the gradient's norm. If either is not finite, no weight changes."""
        # Dropout differs between steps and workers, and is the same when a step is done again.
        torch.manual_seed(int(np.random.default_rng([self._seed, step, dist.get_rank()]).integers(2**63)))
        value = self.backward(loss, branches)
        norm = self.optimizer.step(rate) if math.isfinite(value) else math.nan
        if not 0 <= norm < math.inf:  # DeepSpeed skips a step whose gradient overflowed.
            raise UserError(
                f"The loss or its gradient is not finite at step {step}. Lower sft.learning_rate."
            )
        return value, norm

    def backward(self, loss: Loss, branches: Sequence[Branch]) -> float:
        """Leave the gradient of the mean loss per reply token over all workers, and return that loss.

        Dividing once, by everyone's tokens, keeps the split across workers and forwards out of the result.
        """
        self.thinker.model.train()
        tokens = self.thinker.tensor(sum(branch.reply_tokens for branch in branches))
        dist.all_reduce(tokens)

        def losses() -> Iterator[torch.Tensor]:
            if not branches:
                yield self.optimizer.nothing()
                return
            trunk = Trunk.grow(self.thinker, branches[0].prompt.system)
            cut = trunk.cut()
            for tree in trees(branches, self._tokens_per_forward):
                yield loss(cut, tree) * dist.get_world_size() / tokens
            if (rest := trunk.rejoin(cut)).requires_grad:
                yield rest

        return self.optimizer.backward(losses())
