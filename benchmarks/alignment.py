"""Detecting and aligning a folder of photographs, beside the usual one-process OpenCV loop.

The images are those under `$FACEAUDIT_LFW`, else the London set under `$FACEAUDIT_TEST_DATA`. The detector is the
test data's, else the downloaded one if it is in the cache.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, timed
from faceaudit.data.fetch.sources import cache_path
from faceaudit.data.images.crops import write_crops

IMAGES_PER_TURN = 2000
TEMPLATE = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


def plain_warp(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Warp to the ArcFace template, solving for the four parameters of the similarity as a linear system."""
    equations = [row for x, y in landmarks for row in ((x, -y, 1, 0), (y, x, 0, 1))]
    a, b, right, down = np.linalg.lstsq(np.array(equations, float), TEMPLATE.ravel())[0]
    return cv2.warpAffine(image, np.array([(a, -b, right), (b, a, down)]), (112, 112))


def plain_crops(paths: list[Path], detector: Path) -> np.ndarray:
    """Read, detect at full size, take the central face and warp it, one image after another."""
    network = cv2.FaceDetectorYN.create(str(detector), "", (320, 320), 0.5)
    crops = np.zeros((len(paths), 112, 112, 3), np.uint8)
    for row, path in enumerate(paths):
        image = cv2.imread(str(path))
        height, width = image.shape[:2]
        network.setInputSize((width, height))
        _, faces = network.detect(image)
        if faces is not None:
            offsets = faces[:, :2] + faces[:, 2:4] / 2 - (width / 2, height / 2)
            landmarks = faces[np.hypot(*offsets.T).argmin(), 4:14].reshape(5, 2)
            crops[row] = cv2.cvtColor(plain_warp(image, landmarks), cv2.COLOR_BGR2RGB)
    return crops


def turn(paths: list[Path], detector: Path) -> tuple[float, float, float]:
    """Return our seconds, the baseline's, and the mean difference in grey levels of the crop that differs most."""
    expected, theirs = timed(lambda: plain_crops(paths, detector))
    with tempfile.TemporaryDirectory() as scratch:
        store, faces = Path(scratch, "crops.npy"), pd.DataFrame({"path": map(str, paths)})
        settings = {"crop": "arcface", "size": 112, "resize": "bilinear", "aligned": False}
        _, ours = timed(
            lambda: write_crops(
                faces, Path(), store, **settings, detector=lambda: detector, threads=cv2.getNumThreads()
            )
        )
        worst = max(cv2.absdiff(crop, plain).mean() for crop, plain in zip(np.load(store), expected, strict=True))
    return ours, theirs, worst


def run(device: object) -> Iterator[Comparison]:
    """Alignment runs on the CPU whatever `device` is. Both sides get as many threads as OpenCV takes by default."""
    lfw, test_data = os.environ.get("FACEAUDIT_LFW"), os.environ.get("FACEAUDIT_TEST_DATA")
    detector = Path(test_data, "models", "yunet_n_dynamic.onnx") if test_data else cache_path("yunet")
    if not (lfw or test_data) or not detector.exists():
        return
    folder = Path(lfw) if lfw else Path(test_data, "london")
    paths = sorted(folder.rglob("*.jpg"))
    for path in paths:  # so that neither side pays for a cold disk
        path.read_bytes()

    # The sides take turns, so that a machine whose speed drifts treats them alike.
    turns = np.array_split(np.arange(len(paths)), -(-len(paths) // IMAGES_PER_TURN))
    results = np.array([turn([paths[row] for row in rows], detector) for rows in turns])
    ours, theirs, worst = *results[:, :2].sum(axis=0), results[:, 2].max()
    yield Comparison(
        work=f"Detect and align {len(paths):,} images of {'LFW' if lfw else 'the London set'}",
        baseline="one-process OpenCV loop",
        unit="images",
        ours=len(paths) / ours,
        theirs=len(paths) / theirs,
        agreement=f"the worst crop differs by {worst:.4f} grey levels on average",
        agrees=bool(worst < 0.1),
    )
