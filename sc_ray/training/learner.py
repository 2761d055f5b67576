"""One worker's model and optimizer, and its update for any loss that is a sum over branches."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.distributed as dist

from sc_ray.data.tables import Record
from sc_ray.model.adapter import Adapter, attach_adapter, load_merged
from sc_ray.model.base import STUDENTS, Weights, require_family
from sc_ray.model.forward import AnyBranch, Trunk, trees
from sc_ray.runtime.errors import UserError
from sc_ray.training.hardware import dtype_of, tokens_per_forward
from sc_ray.training.settings import TrainSettings
from sc_ray.training.zero import Zero2

Loss = Callable[[Trunk, Sequence[AnyBranch]], torch.Tensor]


class Learner:
    def __init__(self, weights: Weights, settings: TrainSettings, seed: int, device: torch.device) -> None:
        require_family(weights.base, STUDENTS)
        self._base, self.seed, self._stage = weights.base, seed, settings.stage
        self.tokens_per_forward = tokens_per_forward(settings, device)
        self.thinker = load_merged(weights, dtype_of(settings, device), device)
        torch.manual_seed(seed)
        self.adapter = attach_adapter(self.thinker, settings)
        if settings.gradient_checkpointing:
            self.thinker.model.gradient_checkpointing_enable({"use_reentrant": False})
            self.thinker.model.disable_input_require_grads()  # Only the reentrant kind needs them.
        self.trainable = {name: w for name, w in self.adapter.named_parameters() if w.requires_grad}
        self.optimizer = Zero2(self.trainable, settings)

    def snapshot(self) -> Adapter:
        return Adapter.of(self.adapter, self._base)

    def update(
        self, loss: Loss[AnyBranch], branches: Sequence[AnyBranch], rate: float, times: int = 1
    ) -> Record:
        """Returns the last loss and gradient norm. If either is not finite, no weight changes."""
        # Dropout differs between calls and workers, and is the same when one is done again.
        random = np.random.default_rng([self.seed, self.optimizer.steps + 1, dist.get_rank()])
        for seed in [int(random.integers(2**63))] * times:
            torch.manual_seed(seed)
            number, value = self.optimizer.steps + 1, self.backward(loss, branches)
            norm = self.optimizer.step(rate) if math.isfinite(value) else math.nan
            if not 0 <= norm < math.inf:  # DeepSpeed skips a step whose gradient overflowed.
                raise UserError(
                    f"The loss or its gradient is not finite at update {number}. "
                    f"Lower {self._stage}.learning_rate."
                )
        return {"loss": value, "gradient_norm": norm}

    def backward(self, loss: Loss[AnyBranch], branches: Sequence[AnyBranch]) -> float:
        """Leave the gradient of the mean loss per unit over all workers, and return that loss.

        Dividing once, by everyone's units, keeps the split across workers and forwards out of the result.
        """
        self.thinker.model.train()
        units = self.thinker.tensor(sum(branch.units for branch in branches))
        dist.all_reduce(units)

        def losses() -> Iterator[torch.Tensor]:
            if not branches:
                yield self.optimizer.nothing()
                return
            trunk = Trunk.grow(self.thinker, branches[0].prompt.system)
            cut = trunk.cut()
            for tree in trees(branches, self.tokens_per_forward):
                yield loss(cut, tree) * dist.get_world_size() / units
            if (rest := trunk.rejoin(cut)).requires_grad:
                yield rest

        return self.optimizer.backward(losses())
