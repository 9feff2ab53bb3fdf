"""Work on NumPy's arrays and torch's tensors alike, so that an ONNX model on the CPU needs no torch.

The two libraries share `concat`, `stack`, `flip` and `moveaxis`, and their arrays `reshape`, `clip` and `round`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from faceaudit.data.images.framing import Size, sides
from faceaudit.errors import UserError
from faceaudit.models.spec import Preprocessing

if TYPE_CHECKING:
    import torch

type Array = Any
"""An array of NumPy or a tensor of torch."""
Precision = Literal["float32", "float16", "bfloat16"]
Runner = Callable[[Array], Array]


@dataclass(frozen=True)
class Host:
    """The CPU without torch: the device whose arrays are NumPy's."""

    threads: int
    type: ClassVar[str] = "cpu"

    def __str__(self) -> str:
        return self.type


type Device = Host | torch.device


def library(of: Array | Device) -> Any:
    """Return the module, numpy or torch, to which an array or a device belongs."""
    if isinstance(of, (np.ndarray, Host)):
        return np
    import torch

    return torch


def cpu_threads(device: Device) -> int:
    """Return how many threads the work for a device may take on the CPU."""
    return device.threads if isinstance(device, Host) else library(device).get_num_threads()


def memory_errors(device: Device) -> tuple[type[Exception], ...]:
    """Return the errors by which a device says that it is full."""
    return (MemoryError,) if isinstance(device, Host) else (MemoryError, library(device).OutOfMemoryError)


def put(array: np.ndarray, device: Device) -> Array:
    """Return an array on a device."""
    return array if isinstance(device, Host) else library(device).from_numpy(array).to(device, non_blocking=True)


def fetch(array: Array) -> np.ndarray:
    """Return an array of any device as NumPy's."""
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def cast(array: Array, dtype: Any) -> Array:
    """Return an array in one of its library's types. NumPy's is also laid out in order, as the engines read it."""
    return np.asarray(array, dtype, order="C") if isinstance(array, np.ndarray) else array.to(dtype)


def as_type(images: Array, dtype: Any) -> Array:
    """Return images in a network's input type. For bytes they are rounded and clipped, where a cast would wrap."""
    return cast(images.round().clip(0, 255) if dtype == library(images).uint8 else images, dtype)


def as_batch(crops: Array) -> Array:
    """Return a channels-last view of stored crops, (..., size, size, 3), shaped (..., 3, size, size)."""
    return library(crops).moveaxis(crops, -1, -3)


def per_channel(values: Sequence[float], device: Device) -> Array:
    """Return one value or three as float32 that broadcasts over a batch of images."""
    return put(np.array(values, np.float32).reshape(1, -1, 1, 1), device)


def in_order(pixels: Array, color: str) -> Array:
    """Return a batch of RGB images with its channels in the order `rgb` or `bgr`."""
    return library(pixels).flip(pixels, (1,)) if color == "bgr" else pixels


def normalise(pixels: Array, preprocessing: Preprocessing, mean: Array, std: Array) -> Array:
    """Return a network's input for RGB crops: in its channel order, less the mean, over the deviation."""
    if preprocessing.centre:
        height, width = sides(preprocessing.centre)
        top, left = (pixels.shape[2] - height) // 2, (pixels.shape[3] - width) // 2
        pixels = pixels[:, :, top : top + height, left : left + width]
    pixels = cast(in_order(pixels, preprocessing.color), mean.dtype)
    # Over three channels at a time, nothing would be vectorised.
    if not isinstance(pixels, np.ndarray) and pixels.is_cpu and pixels.stride(1) == 1:
        mean, std = (as_batch(value[0, :, 0].T.repeat(1, 1, pixels.shape[3], 1)) for value in (mean, std))
    return (pixels - mean) / std


def scaled_batch(batch_size: int, sides: tuple[int, ...]) -> int:
    """Return the batch size for images of this height and width, given that for 112 px."""
    return max(1, batch_size * 112**2 // max(prod(sides), 56**2))


def in_batches_of(size: int, images: Array) -> list[Array]:
    """Return batches of exactly this size. The last is filled up with copies of the last image."""
    images = library(images).concat([images, *[images[-1:]] * (-len(images) % size)])
    return [images[start : start + size] for start in range(0, len(images), size)]


def require_rows(output: Array, count: int) -> None:
    """Raise a UserError unless a network's output has a row for each of `count` faces."""
    if output.ndim == 0 or output.shape[0] != count:
        raise UserError(
            f"the model returned shape {tuple(output.shape)} for {count} faces; it must return a row for each"
        )


def noise_images(size: Size, count: int) -> np.ndarray:
    """Return fixed noise in 0..255, (count, 3, height, width), as test input."""
    return 255 * np.random.default_rng(0).random((count, 3, *sides(size)), np.float32)


def agree(rows: Array, expected: Array, tolerance: float = 2e-5) -> bool:
    """Return whether each row lies within `tolerance` of the expected one, relative to that one's length."""
    norm = library(rows).linalg.norm
    return rows.shape == expected.shape and bool(
        (norm(rows - expected, axis=1) <= tolerance * norm(expected, axis=1)).all()
    )
