"""What speeds training up on a CPU only: faster forms of the layers that torch is slowest at there."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faceaudit.models.base import Precision, with_layers
from faceaudit.models.inference.winograd import WinogradConv2d, suits_winograd

_VALUES_THAT_REPAY_SEEDING = 100_000


def accelerated(network: nn.Module, precision: Precision) -> nn.Module:
    """Return a twin of `network` to train in its place. It shares the weights and buffers."""

    def faster(layer: Any) -> nn.Module | None:
        if precision == "float32" and suits_winograd(layer):
            return WinogradConv2d(layer)
        if type(layer) is nn.Dropout and 0 < layer.p < 1:
            return Dropout(layer.p)
        return PReLU(layer.weight) if type(layer) is nn.PReLU else None

    return with_layers(network, {layer: new for layer in network.modules() if (new := faster(layer)) is not None})


class Dropout(nn.Dropout):
    """Draws 16 bits for each value, in bulk, where torch draws a double at a time. torch's generator gives the seed."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or input.numel() < _VALUES_THAT_REPAY_SEEDING:
            return super().forward(input)
        bits = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-input.numel() // 4)).view(np.uint16)
        kept = torch.from_numpy((bits[: input.numel()] >= round(self.p * 2**16)).view(np.uint8))
        return input * kept.view(input.shape).to(input.dtype).div_(1 - self.p)


class PReLU(nn.Module):
    """For (batch, channels, height, width). Its gradient comes from vectorised operations, which torch's does not."""

    def __init__(self, weight: nn.Parameter) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, x: Tensor) -> Tensor:
        return _PReLU.apply(x, self.weight.to(x.dtype))


class _PReLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(x, slopes)
        return torch.prelu(x, slopes)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slopes = ctx.saved_tensors
        of_slopes = x.clamp(max=0).mul_(gradient).sum((0, 2, 3))
        where_positive = torch.ops.aten.threshold_backward(gradient, x, 0)
        return where_positive.lerp_(gradient, slopes[:, None, None]), of_slopes
