"""Find the preprocessing that reproduces a library's own transform, by trying the transform on test images.

Reading its settings would not do: each of transformers' processors has keys and defaults of its own.
"""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np
from PIL import Image
from torch import Tensor

from faceaudit.data.images.framing import Resize, as_size
from faceaudit.data.images.resizing import resample


def preprocessing_of(transform: Callable[[Image.Image], Tensor]) -> dict[str, Any]:
    """Return the fields of `Preprocessing` that do to a crop what `transform` does, or none if no values do."""

    def apply(pixels: np.ndarray) -> np.ndarray:
        return np.moveaxis(transform(Image.fromarray(pixels)).double().numpy(), 0, -1)

    black, white, red = (apply(np.full((64, 64, 3), color, np.uint8)) for color in (0, 255, (255, 0, 0)))
    if black.ndim != 3 or black.shape[2] != 3:
        return {}
    height, width = black.shape[:2]
    middle = height // 2, width // 2
    std = 255 / (white - black)[middle]
    mean, order = -black[middle] * std, 1 if (red - black)[middle].argmax() == 0 else -1
    noise = np.random.default_rng(0).integers(0, 256, (3 * height, 3 * width, 3), np.uint8)

    def seen(pixels: np.ndarray) -> np.ndarray:
        return (apply(pixels) * std + mean)[..., ::order]

    # At the size to which the transform resizes, it only cuts out the centre. Libraries round its place either way.
    for rows in range(height, height * 3 // 2):
        columns = round(rows * width / height)
        result = seen(noise[:rows, :columns])
        for up in (0, 1):
            top, left = (rows - height + up) // 2, (columns - width + up) // 2
            window = np.s_[top : top + height, left : left + width]
            if np.abs(result - noise[window]).max() < 0.5:
                size, large = as_size((rows, columns)), noise[: 2 * rows, : 2 * columns]
                shrunk = seen(large)
                errors = {how: np.abs(resample(large, size, how)[window] - shrunk).mean() for how in get_args(Resize)}
                return {
                    "color": "rgb" if order == 1 else "bgr",
                    "mean": (mean.round(3) + 0).tolist(),
                    "std": std.round(3).tolist(),
                    "size": size,
                    "centre": as_size((height, width)) if rows > height else None,
                    "resize": min(errors, key=errors.__getitem__),
                }
    return {}
