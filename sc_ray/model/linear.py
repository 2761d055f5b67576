"""Linear layers for decoding in float32 on a CPU."""

import torch
from torch import Tensor

_FEW_ROWS = 48


class WeightFirstLinear(torch.nn.Linear):
    """For a few rows, MKL is up to twice as fast with the weight as the first factor."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not 1 < inputs.numel() // self.in_features <= _FEW_ROWS:
            return super().forward(inputs)
        outputs = (self.weight @ inputs.reshape(-1, self.in_features).T).T.contiguous()
        return (outputs if self.bias is None else outputs + self.bias).view(*inputs.shape[:-1], -1)


def put_weights_first(model: torch.nn.Module) -> None:
    for name, stock in list(model.named_modules()):
        if type(stock) is torch.nn.Linear:
            layer = WeightFirstLinear(stock.in_features, stock.out_features, device="meta")
            layer.weight, layer.bias = stock.weight, stock.bias
            model.set_submodule(name, layer.train(stock.training))
