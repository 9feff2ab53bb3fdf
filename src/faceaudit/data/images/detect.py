"""Find the five landmarks of an image's main face, in any of the four orientations."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from faceaudit.data.images.align import NoFace
from faceaudit.data.images.yunet import YuNet
from faceaudit.errors import UserError

# YuNet sees faces of about 10 to 300 pixels. An image whose longer side is in this range is searched as it is.
SMALLEST_VIEW, LARGEST_VIEW = 96, 640

# Tried in turn where that finds nothing: sides and margins for tight or blurred crops, then sides for distant faces.
_CROP_VIEWS = ((128, 48), (96, 0), (224, 64))
_CLOSER_VIEWS = (1280, 2560)
# Extents of a face, in a view's pixels, at which its landmarks are placed well.
_SMALL_FACE, _IDEAL_FACE, _LARGE_FACE = 128, 192, 384

# YuNet also finds a face that lies on its side or upside down, with the landmarks of an upright one, but it is less
# sure: in 7,200 turned photos its score never passed 0.92.
_UPRIGHT_SCORE = 0.92
_SURE_SCORE, _CERTAIN_SCORE = 0.8, 0.87
_CLEAR_LEAD, _LARGE_LEAD = 0.02, 0.05
_BYSTANDER_SIZE = 1 / 3  # of the largest face's extent
_CLEARLY_NEARER = 1.25


class Subject(NamedTuple):
    """The main face of an image.

    Attributes:
        landmarks: (5, 2), in the pixels of the image as it is stored.
        faces: How many faces the image shows.
        turns: The quarter turns, anticlockwise, that set the image upright.
        rivalled: Whether another face is as likely to be the subject.
    """

    landmarks: np.ndarray
    score: float
    faces: int
    turns: int
    rivalled: bool


class Detector:
    """YuNet, for images and faces of any size."""

    def __init__(self, path: Path) -> None:
        cure = "name YuNet's ONNX file, such as yunet_n_dynamic.onnx"
        try:
            self._network = YuNet(path.read_bytes())
            self._network.faces(np.zeros((SMALLEST_VIEW, SMALLEST_VIEW, 3), np.uint8))
        except OSError as error:
            raise UserError(f"cannot read the detector {path} ({error.strerror}); {cure}") from error
        except Exception as error:  # ONNX Runtime's errors share no narrower class.
            raise UserError(f"the detector {path} is damaged, or is not YuNet; {cure}") from error

    def subject(self, image: np.ndarray) -> Subject:
        """Return the main face of uint8 RGB (height, width, 3). A doubtful face is sought in all four orientations.

        Raises:
            NoFace: If the image shows no face, or leaves open which face is meant or which way is up.
        """
        found = self._subject(image, 0)
        if found is None or found.score < _UPRIGHT_SCORE:
            turned = filter(None, (self._subject(image, turns) for turns in (1, 2, 3)))
            best, second, *_ = [*sorted(turned, key=lambda other: -other.score), None, None]
            as_stored, runner_up = (other.score if other else 0 for other in (found, second))
            if best and best.score > max(as_stored + _CLEAR_LEAD, runner_up + _CLEAR_LEAD, _CERTAIN_SCORE):
                found = best
            elif best and best.score > max(as_stored + _LARGE_LEAD, _SURE_SCORE):
                raise NoFace("the photo may lie on its side or upside down; turn it upright, or give landmarks")
        if found is None:
            raise NoFace("the detector found no face")
        if found.rivalled:
            raise NoFace(f"of its {found.faces} faces, none is clearly the subject; crop it, or give landmarks")
        return found

    def _subject(self, image: np.ndarray, turns: int) -> Subject | None:
        """Return the subject of the image after some quarter turns, from the first view that shows a face."""
        image = np.ascontiguousarray(np.rot90(image, turns))
        height, width = image.shape[:2]
        for scale, margin in _views(max(height, width)):
            faces, scores = self._search(image, scale, margin)
            if len(faces):
                chosen, count, rivalled = _choose_subject(faces, scores, np.array([width, height]) / 2)
                face, score = faces[chosen], scores[chosen]
                seen = _extent(face) * scale
                if seen > _LARGE_FACE or (seen < _SMALL_FACE and scale < 1 and not margin):
                    face, score = self._second_look(image, face) or (face, score)
                return Subject(_turned_back(face[2:], width, height, turns), float(score), count, turns, rivalled)
        return None

    def _second_look(self, image: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, float] | None:
        """Return a face and its score, found again in its own part of the image at the scale that suits YuNet."""
        centre, extent = face[:2].mean(axis=0), _extent(face)
        (left, top), (right, bottom) = np.maximum([centre - extent, centre + extent], 0).astype(int)
        faces, scores = self._search(image[top:bottom, left:right], min(1, _IDEAL_FACE / extent))
        faces = faces + np.array([left, top])
        same = np.flatnonzero(_distances(faces, centre) < extent / 4)
        return (faces[same[0]], scores[same[0]]) if len(same) else None

    def _search(self, image: np.ndarray, scale: float, margin: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return what `YuNet.faces` finds in one view, in the image's own pixels."""
        size = np.array(image.shape[1::-1])
        scaled = np.maximum(np.rint(size * scale), 1).astype(int)
        if scale != 1:
            image = cv2.resize(image, scaled.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
        if margin:
            image = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_CONSTANT)
        faces, scores = self._network.faces(image)
        return (faces - margin + 0.5) * (size / scaled) - 0.5, scores


def _choose_subject(faces: np.ndarray, scores: np.ndarray, centre: np.ndarray) -> tuple[int, int, bool]:
    """Return the subject's position, the number of faces, and whether the subject has a rival.

    The subject is the face nearest to the centre, measured in its own extents, among those that are not tiny.
    """
    extents, sure = _extent(faces), scores >= min(_SURE_SCORE, scores.max())
    offsets = np.where(extents >= _BYSTANDER_SIZE * extents[sure].max(), _distances(faces, centre) / extents, np.inf)
    offsets[~sure & (offsets > 0.5)] = np.inf  # A doubtful face counts only in the middle.
    chosen = int(offsets.argmin())
    sure[chosen] = False
    rivalled = offsets[chosen] > 0.5 and (offsets[sure] < _CLEARLY_NEARER * offsets[chosen]).any()
    return chosen, 1 + int(sure.sum()), bool(rivalled)


def _turned_back(points: np.ndarray, width: int, height: int, turns: int) -> np.ndarray:
    """Return points of a turned image, of this size, in the coordinates of the image as it is stored."""
    for _ in range(turns):
        points, width, height = np.stack([height - 1 - points[:, 1], points[:, 0]], axis=1), height, width
    return points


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


def _extent(faces: np.ndarray) -> np.ndarray:
    return (faces[..., 1, :] - faces[..., 0, :]).max(axis=-1)
