"""Corrupt crops as poor photos would, and score pairs of one corrupted face, the probe, and one clean face."""

from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np

from faceaudit.data.images.align import ARCFACE_SIDE, TEMPLATES
from faceaudit.data.images.framing import Crop
from faceaudit.explain.conditions import CONDITIONS, CORRUPTIONS
from faceaudit.models.given import Given
from faceaudit.models.inference.arrays import Array, Device, as_batch, fetch, put
from faceaudit.models.inference.passes import distinct, infer, on_each_view
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.outputs import similarities

_CLOTH = (150, 190, 220)  # The blue of a surgical mask is no skin's colour.
_HALF_WIDTH, _CHIN = 46, 1.6  # of the cloth: in pixels, and on the scale from the eyes to the mouth


@dataclass
class _Photo:
    """One crop, with a method for each corruption. Sizes follow the face, whatever the crop's size and shape."""

    pixels: np.ndarray
    template: np.ndarray
    seed: int

    @property
    def scale(self) -> float:
        """How many times as large the face is as in an ArcFace crop of 112 px."""
        return float(len(self.pixels) * np.ptp(self.template[:2, 0]) / np.ptp(TEMPLATES["arcface"][:2, 0]) / 112)

    def blur(self, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(self.pixels.astype(np.float32), (0, 0), sigma * self.scale)

    def noise(self, sigma: float) -> np.ndarray:
        """Return the crop with noise that its own pixels seed. Smaller pixels get more, since theirs averages out."""
        random = np.random.default_rng([self.seed, crc32(self.pixels.tobytes())])
        return self.pixels + sigma * self.scale * random.standard_normal(self.pixels.shape, np.float32)

    def jpeg(self, quality: float) -> np.ndarray:
        file = cv2.imencode(".jpg", self._sampled(ARCFACE_SIDE)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        return _resized(np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))[..., ::-1], *self.pixels.shape[:2])

    def low_resolution(self, side: float) -> np.ndarray:
        return _resized(self._sampled(side), *self.pixels.shape[:2])

    def darkening(self, factor: float) -> np.ndarray:
        return self.pixels * np.float32(factor)

    def covering(self, top: float) -> np.ndarray:
        """Return the crop with half an ellipse of cloth, which hangs from a level line down to the chin."""
        height, width = self.pixels.shape[:2]
        eyes, mouth = (height * self.template[points, 1].mean() for points in ([0, 1], [3, 4]))
        down = ((np.arange(height)[:, None] - eyes) / (mouth - eyes) - top) / (_CHIN - top)
        across = (np.arange(width) - (width - 1) / 2) / (_HALF_WIDTH * self.scale)
        return np.where(((down >= 0) & (down**2 + across**2 <= 1))[..., None], _CLOTH, self.pixels)

    def _sampled(self, side: float) -> np.ndarray:
        """Return the crop with the face as large as in an ArcFace crop of that side."""
        factor = side / ARCFACE_SIDE / self.scale
        return _resized(self.pixels, *(max(round(length * factor), 1) for length in self.pixels.shape[:2]))


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    method = cv2.INTER_AREA if height < len(pixels) else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


def corrupted(crops: np.ndarray, kind: Crop, seed: int) -> np.ndarray:
    """Return uint8 crops (batch, height, width, 3) under each of `CONDITIONS`, which come first."""
    result = np.empty((len(CONDITIONS), *crops.shape), np.uint8)
    for row, pixels in enumerate(crops):
        photo = _Photo(pixels, TEMPLATES[kind], seed)
        for view, (name, severity) in enumerate(CONDITIONS):
            result[view, row] = getattr(photo, name)(CORRUPTIONS[name].strengths[severity - 1]).clip(0, 255).round()
    return result


def corrupted_scores(
    model: Given,
    crops: np.ndarray,
    probes: np.ndarray,
    embeddings: np.ndarray,
    references: np.ndarray,
    *,
    seed: int,
    device: Device,
    state: Path,
) -> np.ndarray:
    """Return each pair's score under each of `CONDITIONS`, in float32; NaN where the model gives no finite output.

    Each distinct probe goes through the model once per condition, and one condition's embeddings are in memory at once.

    Args:
        probes, references: Each pair's row of `crops`, and its row of the clean `embeddings`.
        state: A folder for partial results, from which a killed run goes on.
    """

    def alter(pixels: Array) -> Array:
        views = corrupted(np.moveaxis(fetch(pixels), 1, 3), model.preprocessing.crop, seed)
        return as_batch(put(views, device))

    (rows, probes), (used, references) = distinct(probes, len(crops)), distinct(references, len(embeddings))
    views, clean = len(CONDITIONS), embeddings[used]
    work = on_each_view(prepare(model, device, passes=views * len(rows), state=state), alter)
    outputs = infer(work, crops, rows, views=views, device=device, folder=state, title="Corrupting probes")
    with np.errstate(invalid="ignore"):
        scores = [
            similarities(np.vstack([outputs(view), clean]), probes, len(rows) + references) for view in range(views)
        ]
    return np.stack(scores, axis=1)
