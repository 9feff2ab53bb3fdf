"""Bring an image to a model's size."""

import cv2
import numpy as np
from PIL import Image

from faceaudit.data.images.framing import Resize, Size, sides

_INTERPOLATIONS = {"area": cv2.INTER_AREA, "bilinear-aliased": cv2.INTER_LINEAR}


def resample(image: np.ndarray, size: Size, resize: Resize) -> np.ndarray:
    """Resize uint8 (height, width, 3) to a size.

    For a size that is not square, an image that is too wide loses its margins: that makes ArcFace's 112x96 crop of
    its 112x112 one. `bilinear`, `bicubic`, `lanczos` and `nearest` are Pillow's; the first three are antialiased.
    `area` and `bilinear-aliased` are OpenCV's `INTER_AREA` and `INTER_LINEAR`.
    """
    height, width = sides(size)
    if height != width and (margin := (image.shape[1] - round(len(image) * width / height)) // 2) > 0:
        image = image[:, margin:-margin]
    if image.shape[:2] == (height, width):
        return image
    if resize in _INTERPOLATIONS:
        return cv2.resize(image, (width, height), interpolation=_INTERPOLATIONS[resize])
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling[resize.upper()]))
