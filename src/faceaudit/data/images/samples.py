"""Crop a few faces in every framing, so that a model can be tried on each."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faceaudit.data.dataset import encoded_images
from faceaudit.data.images.align import TEMPLATES, NoFace, align
from faceaudit.data.images.detect import Detector
from faceaudit.data.images.framing import Crop, Resize, Size, sides
from faceaudit.data.images.landmarks import checked_landmarks, supplied_landmarks
from faceaudit.data.images.pixels import decode
from faceaudit.data.images.resizing import resample


class Framing(NamedTuple):
    """How a face is cut from its image.

    Attributes:
        crop: None for the whole image.
        redetected: Whether the detector's landmarks replace those of the table.
    """

    crop: Crop | None
    redetected: bool = False

    def options(self, given: "Framing") -> str:
        """Return the command-line options that select this framing in place of the given one."""
        if self.crop is None:
            return "--aligned"
        words = ["--no-aligned"] * (given.crop is None) + [f"--crop {self.crop}"] * (self.crop != given.crop)
        return " ".join(words + ["a face table without the landmark columns"] * self.redetected)


def crops_by_framing(
    faces: pd.DataFrame, root: Path, given: Framing, size: Size, resize: Resize, detector: Detector | None
) -> dict[Framing, np.ndarray]:
    """Return uint8 crops (faces, height, width, 3) in each framing that can be had, beginning with the given one.

    A face that gives no crop is black. A framing in which most do is left out, unless it is the given one.
    """
    read, (landmarks, supplied, _) = encoded_images(faces, root), supplied_landmarks(faces)
    framings = [given, Framing(None), *map(Framing, TEMPLATES)]
    framings += [Framing(given.crop, redetected=True)] * bool(given.crop and supplied.any())
    crops = {framing: np.zeros((len(faces), *sides(size), 3), np.uint8) for framing in framings}
    for row in range(len(faces)):
        try:
            image = decode(read(row))
        except OSError:
            continue
        crops[Framing(None)][row], points = resample(image, size, resize), {}
        with suppress(NoFace):
            if detector:
                points[False] = points[True] = detector.subject(image).landmarks
        with suppress(NoFace):
            if supplied[row]:
                points[False] = checked_landmarks(landmarks[row], image)
        for framing, store in crops.items():
            if framing.crop and framing.redetected in points:
                store[row] = align(image, points[framing.redetected], framing.crop, size, resize)
    return {key: store for key, store in crops.items() if key == given or store.any(axis=(1, 2, 3)).mean() > 0.5}
