"""AdamW under DeepSpeed ZeRO-2: each worker holds a share of the gradients and of the optimizer's state."""

import logging
from collections.abc import Iterable
from typing import Any

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.accelerator import set_accelerator
from deepspeed.accelerator.cpu_accelerator import CPU_Accelerator

from sc_ray.training.settings import SftSettings


class _GlooCpu(CPU_Accelerator):
    """DeepSpeed's CPU backend without the shared-memory kernels, which it would compile at first use."""

    def create_op_builder(self, op_name: str) -> Any:
        return None if op_name == "ShareMemCommBuilder" else super().create_op_builder(op_name)


class Zero2:
    def __init__(self, parameters: list[torch.nn.Parameter], settings: SftSettings) -> None:
        logging.getLogger("DeepSpeed").setLevel(logging.ERROR)
        if parameters[0].device.type == "cpu":
            set_accelerator(_GlooCpu())
        deepspeed.init_distributed(dist.get_backend(), auto_mpi_discovery=False)
        # DeepSpeed gets the trainable weights alone. It would broadcast and cast all else that it is given.
        self._engine, self._optimizer, _, _ = deepspeed.initialize(
            model=torch.nn.ParameterList(parameters),
            optimizer=torch.optim.AdamW(parameters, weight_decay=settings.weight_decay, fused=True),
            config={
                "train_micro_batch_size_per_gpu": 1,
                "gradient_clipping": settings.max_gradient_norm,
                "bf16": {"enabled": parameters[0].dtype == torch.bfloat16},
                "zero_optimization": {"stage": 2, "reduce_bucket_size": 50_000_000},
            },
        )

    def backward(self, losses: Iterable[torch.Tensor]) -> float:
        """Gradients of the sum of all workers' losses, and that sum. Workers may have unequal numbers."""
        total = torch.zeros((), device=self._engine.device)
        with self._engine.coalesce_grad_reduction():
            for loss in losses:
                self._engine.backward(loss * dist.get_world_size())  # DeepSpeed averages over workers.
                total += loss.detach()
        dist.all_reduce(total)
        return float(total)

    def step(self, learning_rate: float) -> float:
        """Update the weights, and return the gradient's norm before clipping."""
        for group in self._optimizer.param_groups:
            group["lr"] = learning_rate
        self._engine.step()
        return float(self._engine.get_global_grad_norm())
