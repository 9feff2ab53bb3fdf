"""Check that the landmarks which a user supplies fit a face, and repair their order."""

from itertools import permutations

import numpy as np
import pandas as pd

from faceaudit.data.dataset import LANDMARKS
from faceaudit.data.images.align import TEMPLATES, NoFace
from faceaudit.errors import UserError

_SMALLEST_SPAN = 3
# Limits on `_misfit`. YuNet's landmarks have a median of 0.12 to 0.26 on four data sets, and reach 0.67 in profile.
# Two points that have changed places give 0.64 or more.
_WORST_MEDIAN, _WORST_FACE, _WORST_PROFILE = 0.35, 0.5, 0.75
_SAMPLE = 500
_MIRRORED = [1, 0, 2, 4, 3]
_COLUMNS = np.arange(10)
_LAYOUTS = {
    "the points in another order": _COLUMNS.reshape(5, 2),
    "y before x": _COLUMNS.reshape(5, 2)[:, ::-1],
    "five x, then five y": _COLUMNS.reshape(2, 5).T,
    "five y, then five x": _COLUMNS.reshape(2, 5).T[:, ::-1],
}


def checked_landmarks(landmarks: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Return a user's landmarks in the order of the templates, swapping left and right if they are mirrored.

    Raises:
        NoFace: If they cannot belong to a face in this image.
    """
    height, width = image.shape[:2]
    x, y = landmarks.mean(axis=0)
    if np.ptp(landmarks, axis=0).max() < _SMALLEST_SPAN:
        raise NoFace(f"the landmarks span less than {_SMALLEST_SPAN} pixels; give them in pixels, or leave them empty")
    if not (0 <= x < width and 0 <= y < height):
        raise NoFace(f"the landmarks lie outside the image of {width} x {height} pixels")
    ordered = min(landmarks, landmarks[_MIRRORED], key=lambda points: float(_misfit(points)))
    if _misfit(ordered) > (_WORST_PROFILE if _is_in_order(ordered) else _WORST_FACE):
        raise NoFace("the landmarks fit no face; give the eyes, the nose and the mouth's corners, or leave them empty")
    return ordered


def supplied_landmarks(faces: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, str]:
    """Return a table's landmarks (faces, 5, 2), NaN where unknown; which faces have them; and the columns' layout.

    The layout says how the columns were read, and is empty if they were read as named.

    Raises:
        UserError: If the given order fits no face, and two other layouts fit about equally well.
    """
    landmarks = faces.reindex(columns=LANDMARKS).to_numpy(float, na_value=np.nan).reshape(-1, 5, 2)
    supplied = np.isfinite(landmarks).all(axis=(1, 2))
    sample = landmarks[supplied][:: supplied.sum() // _SAMPLE + 1]
    if not len(sample) or np.median(_misfit(sample)) <= _WORST_MEDIAN:
        return landmarks, supplied, ""
    given = min(np.median(_misfit(points, upright=True)) for points in (sample, sample[:, _MIRRORED]))
    orders = np.array(list(permutations(range(5))))
    fits = []
    for layout, columns in _LAYOUTS.items():
        misfits = np.median(_misfit(sample.reshape(-1, 10)[:, columns[orders]], upright=True), axis=0)
        fits.append((misfits.min(), layout, columns[orders[misfits.argmin()]]))
    (misfit, layout, columns), (runner_up, other, _), *_ = sorted(fits, key=lambda fit: fit[0])
    if misfit > min(_WORST_MEDIAN, given / 2):
        return landmarks, supplied, ""
    if runner_up < 1.1 * misfit:
        raise UserError(
            f"the landmarks fit no face, and could be read as {layout} or as {other}; make x1, y1 to x5, y5 the eyes, "
            "the nose and the mouth's corners, or remove those columns"
        )
    return landmarks.reshape(-1, 10)[:, columns], supplied, layout


def _is_in_order(landmarks: np.ndarray) -> bool:
    """Return whether the eyes lie above the nose, that above the mouth, and no sides are crossed, as in any pose."""
    left_eye, right_eye, _, left_corner, right_corner = landmarks
    down = (left_corner + right_corner - left_eye - right_eye) / 2
    depth = landmarks @ down
    uncrossed = (right_eye - left_eye) @ (right_corner - left_corner) > -0.1 * (down @ down)
    return bool(uncrossed and depth[:2].max() < depth[2] < depth[3:].max())


def _misfit(landmarks: np.ndarray, *, upright: bool = False) -> np.ndarray:
    """Return how far landmarks (..., 5, 2) lie from a face's, from 0 to 1, at the best shift, scale and rotation.

    With `upright` they are not rotated.
    """
    points, template = (
        (plane := side @ (1, 1j)) - plane.mean(axis=-1, keepdims=True) for side in (landmarks, TEMPLATES["arcface"])
    )
    match = points.conj() @ template / np.maximum(np.linalg.norm(points, axis=-1) * np.linalg.norm(template), 1e-12)
    return np.sqrt(1 - np.clip(match.real if upright else np.abs(match), 0, 1) ** 2)
