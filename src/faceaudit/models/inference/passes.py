"""Run a network over a crop store, saving the outputs in parts so that a killed job can resume."""

from collections.abc import Callable
from contextlib import nullcontext
from math import prod
from pathlib import Path

import numpy as np

from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.inference.arrays import Array, Device, Host, Runner, as_batch, fetch, library, put
from faceaudit.progress import Progress

_BLOCKS_PER_PART = 16


def infer(
    work: Runner,
    crops: np.ndarray,
    rows: np.ndarray,
    *,
    views: int,
    device: Device,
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
    progress = Progress(total=len(rows), desc=title, unit="face", disable=None, leave=False)
    no_gradients = nullcontext() if isinstance(device, Host) else library(device).inference_mode()
    with no_gradients, keeping_freed_memory(device), progress:
        for start, part in zip(starts, parts, strict=True):
            chosen = rows[start : start + starts.step]
            if part.exists():
                progress.update(len(chosen))
                continue
            blocks = []
            for first in range(0, len(chosen), block):
                pixels = put(crops[chosen[first : first + block]], device)
                blocks.append(work(as_batch(pixels)))
                progress.update(len(pixels))
            with atomic(part) as scratch:
                np.save(scratch, fetch(library(device).concat(blocks, axis=1)))
    return lambda view: np.concatenate([np.array(np.load(part, mmap_mode="r")[view]) for part in parts])


def on_each_view(runner: Runner, alter: Runner) -> Runner:
    """Return the `work` that runs a network on altered images. `alter` gives (views, batch, 3, height, width)."""

    def work(pixels: Array) -> Array:
        views = alter(pixels)
        outputs = runner(views.reshape(-1, *views.shape[2:]))
        return outputs.reshape(*views.shape[:2], *outputs.shape[1:])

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
