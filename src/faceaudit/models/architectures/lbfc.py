"""Define the CNN of Levi and Hassner (2015), as libfaceid runs it, and its deeper and residual variants."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from faceaudit.models.base import Network
from faceaudit.models.options import LeviHassnerOptions

_RELU_GAIN = 2**0.5


class LocalResponseNorm(nn.Module):
    """`torch.nn.LocalResponseNorm(5)`, with the sum over neighbouring channels as one 1x1 convolution."""

    window: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        neighbours = (torch.arange(channels)[:, None] - torch.arange(channels)).abs() <= 2
        self.register_buffer("window", neighbours.float()[:, :, None, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        inverse_root = torch.rsqrt(1 + 1e-4 / 5 * functional.conv2d(x * x, self.window))
        return x * (inverse_root * inverse_root.sqrt()).to(x.dtype)  # The power -0.75; roots are much faster than pow.


class Stage(nn.Module):
    """A convolution with its pooling, activation and normalisation, and optionally a residual around them all.

    Where the stage changes the shape, the residual is a 1x1 projection of the input at the centre of each output's
    receptive field. With `alpha`, the result is alpha * residual + (1 - alpha) * stage; without, their sum.
    """

    def __init__(self, conv: nn.Conv2d, options: LeviHassnerOptions, *, pool: bool, normalise: bool) -> None:
        super().__init__()
        self.conv = conv
        self.pool = nn.MaxPool2d(3, 2) if pool else nn.Identity()
        self.norm = LocalResponseNorm(conv.out_channels) if normalise else nn.Identity()
        self.alpha = options.alpha
        self.step = conv.stride[0] * (2 if pool else 1)
        self.first = conv.kernel_size[0] // 2 - int(conv.padding[0]) + (conv.stride[0] if pool else 0)
        self.shortcut: nn.Module | None = None
        if options.residual:
            reshapes = pool or conv.in_channels != conv.out_channels
            self.shortcut = nn.Conv2d(conv.in_channels, conv.out_channels, 1, bias=False) if reshapes else nn.Identity()
        # Max pooling gives back the variance that ReLU takes. A plain sum of two paths would double the scale.
        share = 0.5 if options.residual and options.alpha is None else 1.0
        _initialise(conv, share * (1.0 if pool else _RELU_GAIN))
        if isinstance(self.shortcut, nn.Conv2d):
            _initialise(self.shortcut, share)

    def forward(self, x: Tensor) -> Tensor:
        # ReLU commutes with max pooling, and after it has a quarter of the work.
        out = self.norm(functional.relu(self.pool(self.conv(x))))
        if self.shortcut is None:
            return out
        centres = slice(self.first, self.first + self.step * out.shape[-1], self.step)
        residual = self.shortcut(x[:, :, centres, centres])
        return out + residual if self.alpha is None else self.alpha * residual + (1 - self.alpha) * out


class LeviHassner(Network):
    """Three convolution stages, or five, and two dense layers. It returns the second dense layer's activations.

    Pooling rounds down, so that 227 px leave a 6x6 map. The extra convolutions follow the last pooling.
    """

    def __init__(self, size: int, options: LeviHassnerOptions) -> None:
        super().__init__()
        first, second, third, dense = (options.width * thirds // 3 for thirds in (3, 8, 12, 16))
        self.out_features = dense
        self.stages = nn.Sequential(
            Stage(nn.Conv2d(3, first, 7, stride=4), options, pool=True, normalise=True),
            Stage(nn.Conv2d(first, second, 5, padding=2), options, pool=True, normalise=True),
            Stage(nn.Conv2d(second, third, 3, padding=1), options, pool=True, normalise=False),
        )
        for _ in range(2 if options.extra else 0):
            self.stages.append(Stage(nn.Conv2d(third, third, 3, padding=1), options, pool=False, normalise=False))
        side = (size - 7) // 4 + 1
        for _ in range(3):
            side = (side - 3) // 2 + 1
        self.fc6 = nn.Linear(third * side**2, dense)
        self.dropout = nn.Dropout(options.dropout)
        self.fc7 = nn.Linear(dense, dense)

        _initialise(self.fc6, _RELU_GAIN)
        _initialise(self.fc7, _RELU_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(self.fc6(self.stages(x).flatten(1)))
        return functional.relu(self.fc7(self.dropout(x)))


def _initialise(layer: nn.Conv2d | nn.Linear, gain: float) -> None:
    """Draw weights that keep the activations' scale (He et al., 2015). Torch's default shrinks it, which slows SGD."""
    nn.init.normal_(layer.weight, std=gain / layer.weight[0].numel() ** 0.5)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
