"""Remove one frequency band at a time from a batch of images (Huber et al., equations 1 and 2)."""

import math

import torch
from torch import Tensor

from faceaudit.explain.bands import Bands


def band_masks(size: int, bands: Bands) -> Tensor:
    """Return which coefficients each band holds, as booleans (bands, size, size // 2 + 1) in the layout of `rfft2`."""
    steps = torch.arange(size, dtype=torch.float64)
    down, across = torch.minimum(steps, size - steps)[:, None], steps[: size // 2 + 1]
    radius = down + across if bands.distance == "l1" else (down**2 + across**2).sqrt()
    reach = float(radius.max()) if bands.corners else size // 2
    band = (radius / bands.width).ceil() - 1
    band[radius > reach] = -1
    if bands.dc:
        band[0, 0] = 0
    return band == torch.arange(math.ceil(reach / bands.width))[:, None, None]


def without_each_band(pixels: Tensor, masks: Tensor) -> Tensor:
    """Return (1 + bands, batch, 3, size, size): the images as they are, then with each band removed, unclipped."""
    pixels = pixels.float()
    masked = torch.fft.irfft2(torch.fft.rfft2(pixels) * ~masks[:, None, None], s=pixels.shape[-2:])
    return torch.cat([pixels[None], masked])
