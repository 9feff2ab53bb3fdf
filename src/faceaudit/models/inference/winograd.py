"""Convolve with a quarter of the multiplications or fewer (Lavin and Gray, 2016), in float32.

A direct convolution already runs at the processor's peak, so only doing less can be faster. Every step here is a
matrix product, which autograd can differentiate, on activations stored as (height, width, batch, channels). In that
order, transforming along a side of the image needs no gathering of tiles, and padding is columns left out of a matrix.
"""

from functools import cache
from typing import TypeGuard

import torch
from torch import Tensor, nn

from faceaudit.models.base import with_layers

# The points at which the polynomials are evaluated, in the order that keeps rounding errors smallest.
_POINTS = (0.0, 1.0, -1.0, 0.5, -2.0, -0.5, 2.0)
# For each size of kernel, the outputs along a tile's side. Larger tiles round badly.
_TILES = {3: (4, 5, 3), 5: (4, 3)}
# With fewer channels, or on wider or narrower maps, the transforms cost more than they save.
_FEWEST_CHANNELS = 96
_SIDES = range(3, 33)


def _evaluation(points: int, terms: int) -> Tensor:
    """Return the Toom-Cook matrix that evaluates a polynomial at some points, the last of which is infinity."""
    finite = torch.tensor(_POINTS[: points - 1], dtype=torch.float64)
    return torch.cat([finite[:, None] ** torch.arange(terms), torch.eye(terms, dtype=torch.float64)[-1:]])


@cache
@torch.inference_mode(False)  # Training may come to use what inference has cached.
def _transforms(kernel: int, tile: int, side: int, device: torch.device, *, by_tile: bool) -> tuple[Tensor, Tensor]:
    """Return the matrices from a side's inputs to the points of all its tiles, and from those to its outputs."""
    points, count = tile + kernel - 1, -(-side // tile)
    into, back = torch.zeros(count, points, count * tile + kernel - 1), torch.zeros(count * tile, count, points)
    for i in range(count):
        into[i, :, i * tile : i * tile + points] = torch.linalg.inv(_evaluation(points, points)).T
        back[i * tile : (i + 1) * tile, i] = _evaluation(points, tile).T
    if not by_tile:
        into, back = into.transpose(0, 1), back.transpose(1, 2)
    into, back = into.flatten(0, 1)[:, kernel // 2 :][:, :side], back.flatten(1)[:side]
    return into.contiguous().to(device), back.contiguous().to(device)


class WinogradConv2d(nn.Module):
    """A channels-last stand-in for a convolution that `suits_winograd`. In eval mode its weights must not change."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.cached_kernels: dict[int, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        if height not in _SIDES or width not in _SIDES:
            return self.conv(x)
        size = self.conv.kernel_size[0]
        tile = min(_TILES[size], key=lambda tile: -(-width // tile) * (tile + size - 1))
        points, kernels = tile + size - 1, self._kernels(tile)
        into_rows, from_rows = _transforms(size, tile, height, x.device, by_tile=True)
        into, back = (
            matrix.expand(points, -1, -1) for matrix in _transforms(size, tile, width, x.device, by_tile=False)
        )
        rows = []
        for row in (into_rows @ x.permute(2, 3, 0, 1).reshape(height, -1)).view(-1, points, width, batch * channels):
            products = torch.bmm(torch.bmm(into, row).view(points**2, -1, channels), kernels)
            rows.append(torch.bmm(back, products.view(points, into.shape[1], -1)))
        out = (from_rows @ torch.cat(rows).flatten(1)).view(height, width, batch, -1)
        if self.conv.bias is not None:
            out += self.conv.bias
        return out.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)

    def _kernels(self, tile: int) -> Tensor:
        """Return the transformed kernels, (points of a tile, input channels, output channels)."""
        if tile in self.cached_kernels:
            return self.cached_kernels[tile]
        weight = self.conv.weight.permute(2, 3, 1, 0)
        along = _evaluation(tile + len(weight) - 1, len(weight))
        kernels = (torch.kron(along, along).to(weight) @ weight.flatten(0, 1).flatten(1)).unflatten(1, weight.shape[2:])
        if not self.training:
            self.cached_kernels[tile] = kernels
        return kernels


def suits_winograd(module: nn.Module) -> TypeGuard[nn.Conv2d]:
    """Return whether `module` is a plain, size-preserving convolution with enough channels."""
    return (
        type(module) is nn.Conv2d
        and any((module.kernel_size, module.padding) == ((size,) * 2, (size // 2,) * 2) for size in _TILES)
        and (module.stride, module.dilation, module.groups, module.padding_mode) == ((1, 1), (1, 1), 1, "zeros")
        and min(module.in_channels, module.out_channels) >= _FEWEST_CHANNELS
    )


def usually_faster(device: torch.device) -> bool:
    """Return whether to use Winograd convolutions without a timing. With AVX-512, torch's direct ones are faster."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"


def with_winograd[Module: nn.Module](model: Module) -> Module:
    """Return a weight-sharing copy with Winograd convolutions. Their kernels take up to six times the memory."""
    return with_layers(model, {layer: WinogradConv2d(layer) for layer in model.modules() if suits_winograd(layer)})
