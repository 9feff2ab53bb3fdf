"""Read the face crops of FHIBE, the Fair Human-Centric Image Benchmark (Sony AI, 2025)."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import LANDMARKS, Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.paths import normalise_path
from faceaudit.data.formats.tables import read_table
from faceaudit.data.readers.labels import build_dataset, merge_repeated_rows
from faceaudit.data.readers.layout import Layout
from faceaudit.errors import UserError

_TABLE = "data/processed/fhibe_face_crop_align/fhibe_face_crop_align.csv"
_SKIN = ("6 (dark)", "5 (brown)", "4 (tan)", "3 (intermediate)", "2 (light)", "1 (very light)")
_REGIONS = {"Africa": 6, "Americas": 5, "Asia": 6, "Europe": 5, "Oceania": 5}  # Each is followed by its subregions.
# What each column's numbers mean.
_MEANINGS = {
    "pronoun": ("she/her", "he/him", "they/them", "ze/zir", "none of these", "prefer not to say"),
    "ancestry": tuple(region for region, numbers in _REGIONS.items() for _ in range(numbers)),
    "apparent_skin_color": tuple(f"type {kind}" for kind in _SKIN),
    "natural_skin_color": tuple(f"type {kind}" for kind in _SKIN),
    "lighting": ("above", "below", "front", "behind", "left", "right"),
    "head_pose": ("typical", "atypical"),
    "camera_position": ("typical", "high", "low"),
}
# FHIBE's left and right are the person's own.
_KEYPOINTS = ("Right eye", "Left eye", "Nose", "Mouth right", "Mouth left")


def read(path: Path) -> Dataset:
    """Read the table of the aligned crops. They follow another template than ArcFace's, so their keypoints serve to
    align them again."""
    layout, notes = Layout(path, "fhibe"), Notes()
    file = layout.required_file(Path(_TABLE).name)
    if not file.match(_TABLE):
        raise UserError(f"{file} is not where the archive puts it, at {_TABLE}; unpack the archive as it is")
    required = ("filepath", "subject_id", "age", "pronoun", "ancestry")
    table = read_table(file, required, wanted={*required, *_MEANINGS, "keypoints"}.__contains__)
    cells.refuse(table["filepath"], table["filepath"].isna().to_numpy(), file, "names no image; get the file again")
    faces = pd.DataFrame({"path": table["filepath"].map(normalise_path), "identity": table["subject_id"]})
    faces["age"] = cells.unify_spellings([table["age"]])[0].astype(object)
    notes.add("faces with no age label", faces["path"][faces["age"].isna()])
    for name in table.columns.intersection(list(_MEANINGS)):
        meanings, written = dict(enumerate(_MEANINGS[name])), table[name].fillna("(empty)")
        faces[name] = written.map({text: _label(text, meanings) for text in written.unique()})
        notes.add(f"faces with a missing or unknown {name} label", written[faces[name].isna()])
    if "keypoints" in table:
        faces[LANDMARKS] = np.array([_landmarks(text) for text in table["keypoints"].fillna("")])
    return build_dataset(merge_repeated_rows(faces, notes), file.parents[3], notes)


def _label(text: str, meanings: Mapping[int, str]) -> str | None:
    """Return the meaning of `1. Atypical`, or that of a list such as `['0. Africa', '4. Southern Africa']`."""
    labels = {meanings.get(int(number)) for number in re.findall(r"(?:^|['\"])([0-9]{1,3})\. ", text)}
    return None if not labels or None in labels else labels.pop() if len(labels) == 1 else "several"


def _landmarks(text: str) -> np.ndarray:
    """Return five points from text such as `{'0. Nose': [271.2, 304.4, 1], ...}`, or NaN if one is missing."""
    number = r"(-?[0-9]+(?:\.[0-9]*)?)"
    found = [re.search(rf"\. {name}['\"]: [\[(]{number}, *{number},", text) for name in _KEYPOINTS]
    points = [float(axis) for match in found if match for axis in match.groups()]
    return np.array(points) if all(found) else np.full(len(LANDMARKS), np.nan)
