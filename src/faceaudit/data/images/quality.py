"""Measure a photo's quality from its crop and its landmarks. These are proxies for the measures of ISO/IEC 29794-5."""

import cv2
import numpy as np
import pandas as pd

_SRGB = np.arange(256) / 255
_LINEAR = np.where(_SRGB <= 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4).astype(np.float32)
_LUMA = np.array([[0.2126, 0.7152, 0.0722]], np.float32)
_DARK, _BRIGHT = 25.5 / 255, 246.5 / 255


def geometry(landmarks: np.ndarray) -> tuple[float, float]:
    """Return the distance between the eyes in pixels, and how far the nose lies to one side of them in that unit."""
    left, right, nose = landmarks[:3]
    distance = float(np.hypot(*(right - left)))
    return distance, abs(float((nose - (left + right) / 2) @ (right - left))) / max(distance, 1e-6) ** 2


def pixel_quality(crops: np.ndarray) -> pd.DataFrame:
    """Return the `brightness`, `exposure` and `sharpness` of the middle of each crop, where the face is.

    They are the mean luminance; the share of pixels that are under- or over-exposed; and the deviation of the
    Laplacian over that of the grey values, so that it does not grow with contrast.
    """
    height, width = crops.shape[1:3]
    values = np.empty((len(crops), 3), np.float32)
    for row, face in enumerate(crops[:, height * 3 // 10 : height * 17 // 20, width // 4 : width * 3 // 4]):
        luminance, grey = cv2.transform(cv2.LUT(face, _LINEAR), _LUMA), cv2.transform(face.astype(np.float32), _LUMA)
        edges, contrast = (cv2.meanStdDev(image)[1].item() for image in (cv2.Laplacian(grey, -1), grey))
        badly = np.count_nonzero((luminance < _DARK) | (luminance > _BRIGHT)) / luminance.size
        values[row] = cv2.mean(luminance)[0], badly, edges / max(contrast, 1)
    return pd.DataFrame(values, columns=["brightness", "exposure", "sharpness"])
