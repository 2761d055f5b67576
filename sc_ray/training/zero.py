"""AdamW under DeepSpeed ZeRO-2: each worker holds a share of the gradients and of the optimizer's state."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.accelerator import set_accelerator
from deepspeed.accelerator.cpu_accelerator import CPU_Accelerator
from deepspeed.utils import (
    safe_get_full_fp32_param,
    safe_get_full_optimizer_state,
    safe_set_full_fp32_param,
    safe_set_full_optimizer_state,
)

from sc_ray.training.settings import TrainSettings

_MOMENTS = ("exp_avg", "exp_avg_sq")


class _GlooCpu(CPU_Accelerator):
    """DeepSpeed's CPU backend without the shared-memory kernels, which it would compile at first use."""

    def create_op_builder(self, op_name: str) -> Any:
        return None if op_name == "ShareMemCommBuilder" else super().create_op_builder(op_name)


class Zero2:
    def __init__(self, named: Mapping[str, torch.nn.Parameter], settings: TrainSettings) -> None:
        self._named, parameters = named, list(named.values())
        logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
        if parameters[0].device.type == "cpu":
            set_accelerator(_GlooCpu())
        deepspeed.init_distributed(dist.get_backend(), auto_mpi_discovery=False)
        self._adam = torch.optim.AdamW(parameters, weight_decay=settings.weight_decay, fused=True)
        # DeepSpeed gets the trainable weights alone. It would broadcast and cast all else that it is given.
        self._engine, self._optimizer, _, _ = deepspeed.initialize(
            model=torch.nn.ParameterList(parameters),
            optimizer=self._adam,
            config={
                "train_micro_batch_size_per_gpu": 1,
                "gradient_clipping": settings.max_gradient_norm,
                "bf16": {"enabled": parameters[0].dtype == torch.bfloat16, "check_grad_overflow": True},
                "zero_optimization": {"stage": 2, "reduce_bucket_size": 50_000_000},
            },
        )
        self.steps = 0
        self.backward([self.nothing()])  # The moments do not exist before a first step.
        self.step(0)
        self._count(0)

    def backward(self, losses: Iterable[torch.Tensor]) -> float:
        """Gradients of the mean over workers of each one's summed losses, and that mean."""
        total = torch.zeros((), device=self._engine.device)
        with self._engine.coalesce_grad_reduction():
            for loss in losses:
                self._engine.backward(loss)
                total += loss.detach()
        dist.all_reduce(total)
        return float(total) / dist.get_world_size()

    def step(self, learning_rate: float) -> float:
        """Update the weights, and return the gradient's norm before clipping."""
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        self.steps += 1
        return float(self._engine.get_global_grad_norm())

    def nothing(self) -> torch.Tensor:
        """A loss of 0 that reaches every weight, with which an idle worker takes part in the reduction."""
        return 0 * torch.stack([weight.sum() for weight in self._named.values()]).sum()

    def state(self) -> dict[str, torch.Tensor]:
        """The float32 weights and moments, whole, so that they fit any number of workers.

        Every worker must call this. Only the first gets them.
        """
        state = {"steps": torch.tensor(self.steps)}
        for name, weight in self._named.items():
            parts = {name: safe_get_full_fp32_param(weight)}
            parts |= {f"{name}.{key}": safe_get_full_optimizer_state(weight, key) for key in _MOMENTS}
            if dist.get_rank() == 0:
                state |= {key: part.cpu() for key, part in parts.items()}
        return state

    def assign(self, weight: torch.Tensor, value: torch.Tensor) -> None:
        weight.data.copy_(value)
        safe_set_full_fp32_param(weight, value)

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        for name, weight in self._named.items():
            self.assign(weight, state[name])
            for key in _MOMENTS:
                safe_set_full_optimizer_state(weight, state[f"{name}.{key}"], key)
        self._count(int(state["steps"]))

    def _count(self, steps: int) -> None:
        self.steps = steps
        for moments in self._adam.state.values():
            moments["step"].fill_(steps)
