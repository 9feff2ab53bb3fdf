"""Equations 1 to 6 of "Frequency Matters", pair by pair as the paper states them, on the network's device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Embed = Callable[[Tensor], Tensor]
"""From images (batch, 3, size, size) in 0..255 to embeddings."""


def kept_frequencies(size: int, width: int) -> Tensor:
    """Return equation 1's masks, (1 + bands, size, size), with zero in the corner. The first keeps all."""
    y, x = np.indices((size, size)) - size // 2
    radius = np.sqrt(x**2 + y**2)
    removed = [(radius > low) & (radius <= min(low + width, size // 2)) for low in range(0, size // 2, width)]
    return torch.from_numpy(np.fft.ifftshift(~np.stack([radius < 0, *removed]), axes=(1, 2)))


@torch.no_grad()
def importances(
    embed: Embed, crops: np.ndarray, pairs: np.ndarray, device: torch.device | str = "cpu", at_once: int = 1
) -> np.ndarray:
    """Return a row for each pair, by equations 2 to 5. The mean over a group's rows is equation 6."""
    masks, rows = kept_frequencies(crops.shape[1], 4).to(device), []
    for start in range(0, len(pairs), at_once):
        faces = torch.from_numpy(crops[pairs[start : start + at_once]]).to(device).movedim(-1, 2).float()
        images = torch.fft.ifft2(torch.fft.fft2(faces)[:, :, None] * masks[:, None]).real
        first, second = embed(images.flatten(0, 2).contiguous()).double().unflatten(0, images.shape[:3]).unbind(1)
        similarity = F.cosine_similarity(first, second, dim=-1)
        h = (similarity[:, :1] - similarity[:, 1:]).abs()
        h = h / h.amin(1, keepdim=True).clamp_min(1e-30)
        rows.append(h / h.sum(1, keepdim=True))
    return torch.cat(rows).cpu().numpy()
