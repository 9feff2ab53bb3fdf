"""Align a face by its five landmarks, and cut it out as a crop.

Landmarks are an array (5, 2) of x and y in pixels of the upright image: the eye on the image's left, the other eye,
the tip of the nose, the left and the right corner of the mouth.
"""

import cv2
import numpy as np

from faceaudit.data.images.framing import Crop, Resize, Size, sides
from faceaudit.data.images.resizing import resample

ARCFACE_SIDE = 112
_ARCFACE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)
# Where the landmarks go, as fractions of the crop's side. `arcface` is insightface's template. `loose` shows a third
# more each way, with hair and ears. `fairface` is that set's framing (dlib's chip with padding 0.25): the median of
# YuNet's landmarks on its frontal faces, made symmetric.
TEMPLATES: dict[Crop, np.ndarray] = {
    "arcface": _ARCFACE / ARCFACE_SIDE,
    "loose": 0.5 + 0.75 * (_ARCFACE / ARCFACE_SIDE - 0.5),
    "fairface": np.array([(0.32, 0.31), (0.68, 0.31), (0.5, 0.505), (0.345, 0.66), (0.655, 0.66)]),
}

_LARGEST_WARP = 2048


class NoFace(Exception):
    """An image without a face to align. The message is the reason."""


def similarity_transform(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the rotation, scale and shift, as a matrix (2, 3), that takes `points` (N, 2) nearest to `targets`.

    This is the least-squares fit of Umeyama (1991), which in the plane is a regression of complex numbers.
    """
    source, target = points @ (1, 1j), targets @ (1, 1j)
    centred = source - source.mean()
    turn = np.vdot(centred, target) / np.vdot(centred, centred)
    shift = target.mean() - turn * source.mean()
    return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def align(image: np.ndarray, landmarks: np.ndarray, crop: Crop, size: Size, resize: Resize) -> np.ndarray:
    """Return the face in uint8 (height, width, 3) as a crop of that size, by a bilinear warp with a black border.

    The warp does not antialias. For `arcface` that is the convention which recognition models are trained on, so it
    goes straight to 112 pixels. For the others it keeps the face's own scale. `resize` does whatever shrinking remains.
    A crop that is not square has the square one's height and centre, so 112x96 has ArcFace's template less 8 in x.
    """
    transform = similarity_transform(landmarks, TEMPLATES[crop])
    own_side = round(1 / np.hypot(*transform[:, 0]))
    height, width = sides(size)
    side = max(height, ARCFACE_SIDE if crop == "arcface" else min(own_side, _LARGEST_WARP))
    transform, across = transform * side, round(side * width / height)
    transform[0, 2] += (across - side) / 2
    return resample(cv2.warpAffine(image, transform, (across, side)), size, resize)
