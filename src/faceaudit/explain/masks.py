"""Remove one frequency band at a time from a batch of images (Huber et al., equations 1 and 2)."""

import math

import torch
from torch import Tensor

from faceaudit.data.images.framing import Size, sides
from faceaudit.explain.bands import Bands


def band_masks(size: Size, bands: Bands) -> Tensor:
    """Return which coefficients each band holds, as booleans (bands, height, width // 2 + 1), laid out as by `rfft2`.

    Frequencies are in cycles per the image's height, so a band holds the same wavelengths in every direction.
    """
    height, width = sides(size)
    steps = torch.arange(height, dtype=torch.float64)
    down = torch.minimum(steps, height - steps)[:, None]
    across = torch.arange(width // 2 + 1, dtype=torch.float64) * height / width
    radius = down + across if bands.distance == "l1" else (down**2 + across**2).sqrt()
    reach = float(radius.max()) if bands.corners else height // 2
    band = (radius / bands.width).ceil() - 1
    band[radius > reach] = -1
    if bands.dc:
        band[0, 0] = 0
    return band == torch.arange(math.ceil(reach / bands.width))[:, None, None]


def without_each_band(pixels: Tensor, masks: Tensor) -> Tensor:
    """Return (1 + bands, batch, 3, height, width): the images as they are, then with each band removed, unclipped."""
    pixels = pixels.float()
    masked = torch.fft.irfft2(torch.fft.rfft2(pixels) * ~masks[:, None, None], s=pixels.shape[-2:])
    return torch.cat([pixels[None], masked])
