"""Finding the five landmarks of an image's central face."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from faceaudit.data.align import NoFace
from faceaudit.data.yunet import YuNet
from faceaudit.errors import UserError

# YuNet sees faces of about 10 to 300 pixels. An image whose longer side is in this range is searched as it is.
SMALLEST_VIEW, LARGEST_VIEW = 96, 640

# Tried in turn where that finds nothing: sides and margins for tight or blurred crops, then sides for distant faces.
_CROP_VIEWS = ((128, 48), (96, 0), (224, 64))
_CLOSER_VIEWS = (1280, 2560)
# Extents of a face, in a view's pixels, at which its landmarks are placed well.
_SMALL_FACE, _IDEAL_FACE, _LARGE_FACE = 128, 192, 384


class Detector:
    """YuNet, for images and faces of any size."""

    def __init__(self, path: Path) -> None:
        cure = "name YuNet's ONNX file, such as face_detection_yunet_2023mar.onnx"
        try:
            self._network = YuNet(path.read_bytes())
            self._network.faces(np.zeros((SMALLEST_VIEW, SMALLEST_VIEW, 3), np.uint8))
        except OSError as error:
            raise UserError(f"cannot read the detector {path} ({error.strerror}); {cure}") from error
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise UserError(f"the detector {path} is damaged, or is not YuNet; {cure}") from error

    def landmarks(self, image: np.ndarray) -> np.ndarray:
        """Return the landmarks (5, 2) of the face nearest to the centre of uint8 RGB (height, width, 3).

        Raises:
            NoFace: If no view of the image shows a face.
        """
        height, width = image.shape[:2]
        for scale, margin in _views(max(height, width)):
            faces = self._search(image, scale, margin)
            if len(faces):
                face = faces[_distances(faces, np.array([width, height]) / 2).argmin()]
                seen = _extent(face) * scale
                if seen > _LARGE_FACE or (seen < _SMALL_FACE and scale < 1 and not margin):
                    face = self._second_look(image, face)
                return face[2:]
        raise NoFace("the detector found no face")

    def _second_look(self, image: np.ndarray, face: np.ndarray) -> np.ndarray:
        """Find a face again in its own part of the image, at the scale that suits YuNet. Keep it if that fails."""
        centre, extent = face[:2].mean(axis=0), _extent(face)
        (left, top), (right, bottom) = np.maximum([centre - extent, centre + extent], 0).astype(int)
        faces = self._search(image[top:bottom, left:right], min(1, _IDEAL_FACE / extent)) + np.array([left, top])
        same = faces[_distances(faces, centre) < extent / 4]
        return same[0] if len(same) else face

    def _search(self, image: np.ndarray, scale: float, margin: int = 0) -> np.ndarray:
        """Return the faces (N, 7, 2) in one view, in the image's pixels: two corners of the box, then the landmarks."""
        size = np.array(image.shape[1::-1])
        scaled = np.maximum(np.rint(size * scale), 1).astype(int)
        if scale != 1:
            image = cv2.resize(image, scaled.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        if margin:
            image = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        return (self._network.faces(image) - margin + 0.5) * (size / scaled) - 0.5


def _views(side: int) -> Iterator[tuple[float, int]]:
    """Yield the scale and the black margin of each view to try, for an image whose longer side is `side`."""
    yield min(max(side, SMALLEST_VIEW), LARGEST_VIEW) / side, 0
    for view, margin in _CROP_VIEWS:
        yield view / side, margin
    for view in _CLOSER_VIEWS:
        if side > view / 2:
            yield min(view / side, 1), 0


def _distances(faces: np.ndarray, point: np.ndarray) -> np.ndarray:
    return np.linalg.norm(faces[:, :2].mean(axis=1) - point, axis=1)


def _extent(face: np.ndarray) -> float:
    return float((face[1] - face[0]).max())
