"""Audit SFace on LFW with OpenCV and NumPy alone: `python plain_audit.py LFW DETECTOR MODEL`. Prints JSON."""

import json
import sys
from pathlib import Path

import cv2
import numpy as np

FMR = 0.001


def read_pairs(folder: Path) -> list[tuple[str, str]]:
    """Return the file names of each pair in pairs.txt."""
    lines = [line.split() for line in (folder / "pairs.txt").read_text().splitlines()[1:]]
    fields = [(line[0], line[1], line[0], line[2]) if len(line) == 3 else line for line in lines]
    return [(f"{a}_{int(i):04}.jpg", f"{b}_{int(j):04}.jpg") for a, i, b, j in fields]


def embed(paths: list[Path], detector: str, model: str) -> np.ndarray:
    """Return the embeddings of each photo's central face and of its mirror image, (photos, 2, 128)."""
    finder, network = cv2.FaceDetectorYN.create(detector, "", (250, 250), 0.5), cv2.FaceRecognizerSF.create(model, "")
    rows = []
    for path in paths:
        image = cv2.imread(str(path))
        faces = finder.detect(image)[1]
        crop = network.alignCrop(image, faces[np.hypot(*(faces[:, :2] + faces[:, 2:4] / 2 - 125).T).argmin()])
        rows.append([network.feature(view)[0].copy() for view in (crop, cv2.flip(crop, 1))])
    return np.array(rows)


def ten_fold_accuracy(scores: np.ndarray, genuine: np.ndarray) -> float:
    """Return the mean accuracy of ten folds, each at the best threshold of the other nine."""
    right = ((scores >= np.linspace(-1, 1, 401)[:, None]) == genuine).reshape(401, 10, -1).mean(axis=2)
    return right[(right.sum(axis=1, keepdims=True) - right).argmax(axis=0), np.arange(10)].mean()


def audit(folder: Path, detector: str, model: str) -> dict[str, float]:
    """Return the accuracy with mirror images, and each gender's error rates at one threshold."""
    names, pairs = np.unique(read_pairs(folder), return_inverse=True)
    people, (a, b) = np.array([name[:-9] for name in names]), pairs.T
    both = embed([next(folder.glob(f"*/{name[:-9]}")) / name for name in names], detector, model)
    plain, summed = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (both[:, 0], both.sum(axis=1)))
    genuine, person = people[a] == people[b], np.unique(people, return_inverse=True)[1]
    results = {"accuracy all": ten_fold_accuracy((summed[a] * summed[b]).sum(axis=1), genuine)}
    scores, impostor = plain @ plain.T, person[:, None] < person
    threshold = np.quantile(scores[impostor], 1 - FMR)
    for gender in ("female", "male"):
        member = np.isin(names, (folder / f"{gender}_names.txt").read_text().split())
        results[f"fmr {gender}"] = (scores[impostor & member & member[:, None]] >= threshold).mean()
        results[f"fnmr {gender}"] = (scores[a, b][genuine & member[a]] < threshold).mean()
    return results


if __name__ == "__main__":
    print(json.dumps(audit(Path(sys.argv[1]), *sys.argv[2:])))
