"""Count which class a classifier gives to the faces of each class."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import typed_table
from faceaudit.metrics.frames import encode, groupings


def confusion_table(models: Mapping[str, pd.DataFrame], by: Sequence[str]) -> pd.DataFrame:
    """Return how many faces of each group have each label and prediction, if any. A failed face has no prediction."""
    rows = ((model, *row) for model, faces in models.items() for row in _counts(faces, by))
    return typed_table(rows, "confusion")


def _counts(faces: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    (labels, predicted), classes = encode(faces["label"], faces["prediction"])
    names = [*classes, None]
    cells = labels.astype(np.int64) * len(names) + predicted % len(names)
    for grouping in groupings(faces, by):
        for group, rows in grouping.members(np.flatnonzero(labels >= 0)).items():
            for cell, count in zip(*np.unique(cells[rows], return_counts=True), strict=True):
                yield grouping.by, group, names[cell // len(names)], names[cell % len(names)], count
