"""Run a network over a crop store, saving the outputs in parts so that a killed job can resume."""

from collections.abc import Callable
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.models.base import as_batch
from faceaudit.models.inference.allocator import keeping_freed_memory

_BLOCKS_PER_PART = 16


@torch.inference_mode()
def infer(
    work: Callable[[Tensor], Tensor],
    crops: np.ndarray,
    rows: np.ndarray,
    *,
    views: int,
    device: torch.device,
    folder: Path,
    title: str,
) -> Callable[[int], np.ndarray]:
    """Apply `work` to some rows of a crop store, keeping the results on disk.

    Args:
        work: From pixels (batch, 3, size, size) to outputs (views, batch, ...).
        views: How many outputs an image has, such as one for each band. It sets how many images go at once.
        folder: Where the parts go. Parts that are already there are not computed again.

    Returns:
        A function that reads one view's outputs, (len(rows), ...). Only that view is ever in memory.
    """
    if not len(rows):
        raise UserError(f"{title}: no face that the audit needs has a crop. Check the images and their labels.")
    block = max(1, (2048 * 112**2 // prod(crops.shape[1:3]) if device.type == "cuda" else 256) // views)
    starts = range(0, len(rows), block * _BLOCKS_PER_PART)
    parts = [folder / f"{block}-{start}.npy" for start in starts]
    progress = tqdm(total=len(rows), desc=title, unit="face", disable=None, leave=False)
    with keeping_freed_memory(device), progress:
        for start, part in zip(starts, parts, strict=True):
            chosen = rows[start : start + starts.step]
            if part.exists():
                progress.update(len(chosen))
                continue
            blocks = []
            for first in range(0, len(chosen), block):
                pixels = torch.from_numpy(crops[chosen[first : first + block]]).to(device, non_blocking=True)
                blocks.append(work(as_batch(pixels)))
                progress.update(len(pixels))
            with atomic(part) as scratch:
                np.save(scratch, torch.cat(blocks, dim=1).cpu().numpy())
    return lambda view: np.concatenate([np.array(np.load(part, mmap_mode="r")[view]) for part in parts])


def on_each_view(runner: Callable[[Tensor], Tensor], alter: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Return the `work` that runs a network on altered images. `alter` gives (views, batch, 3, height, width)."""

    def work(pixels: Tensor) -> Tensor:
        views = alter(pixels)
        return runner(views.flatten(0, 1)).unflatten(0, views.shape[:2])

    return work


def require_finite(outputs: np.ndarray, names: np.ndarray, model: str) -> None:
    """Raise a UserError if a face's outputs hold NaN or infinity, which would make every later score meaningless."""
    broken = ~np.isfinite(outputs.reshape(len(outputs), -1)).all(axis=1)
    if broken.any():
        raise UserError(
            f"Model '{model}' returns NaN or infinity for {broken.sum()} faces, the first being {names[broken][0]}. "
            "Check its weights, mean and std."
        )


def distinct(members: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that `members` uses, and `members` renumbered among them. Unlike `np.unique`, in linear time."""
    used = np.zeros(count, dtype=bool)
    used[members] = True
    return np.flatnonzero(used), (used.cumsum(dtype=np.int32) - 1)[members]
