"""Read Adience (Eidinger, Enbar and Hassner, 2014), from either edition of its fold files."""

import re
from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats.tables import read_table
from faceaudit.data.readers.labels import GENDERS, build_dataset, decode_labels, merge_repeated_rows
from faceaudit.data.readers.layout import Layout

_KEY = ["user_id", "face_id", "original_image"]
_PREFIXES = {"aligned": "landmark_aligned_face", "faces": "coarse_tilt_aligned_face"}
_AGE_BANDS = ((0, 2), (4, 6), (8, 13), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))


def read(path: Path) -> Dataset:
    """Read `fold_0_data.txt` to `fold_4_data.txt` for the images in `aligned`, or else those in `faces`."""
    layout, notes = Layout(path, "adience"), Notes()
    table = pd.concat(
        read_table(layout.required_file(f"fold_{fold}_data.txt"), [*_KEY, "age", "gender"]).assign(fold=str(fold))
        for fold in range(5)
    ).reset_index(drop=True)
    unnamed = table[_KEY].isna().any(axis=1)
    notes.add("rows that name no image, left out", "fold " + table["fold"][unnamed])
    table = table[~unnamed]
    root, prefix = _find_albums(layout, set(table["user_id"]))
    faces = pd.DataFrame(
        {
            "path": table["user_id"] + f"/{prefix}." + table["face_id"] + "." + table["original_image"],
            "identity": table["face_id"],
            "gender": decode_labels(table["gender"], GENDERS, "gender", notes),
            "age": decode_labels(table["age"], _age_bands(table["age"]), "age", notes),
            "album": table["user_id"],
            "official_fold": table["fold"],
        }
    )
    return build_dataset(merge_repeated_rows(faces, notes), root, notes)


def _find_albums(layout: Layout, albums: set[str]) -> tuple[Path, str]:
    """Return the folder of albums, and the prefix of its files' names."""
    found = [
        (folder.path, prefix)
        for folder in layout.folders
        for prefix in _PREFIXES.values()
        if any(any((folder.path / album).glob(f"{prefix}.*")) for album in albums.intersection(folder.folders))
    ]
    if not found:
        raise layout.missing("listed image in aligned/<user_id> or faces/<user_id>")
    return found[0]


def _age_bands(ages: pd.Series) -> dict[str, str]:
    """Map each age or odd range within one of the eight bands to that band. One edition has (25, 23) for (25, 32)."""
    bands = {"(25, 23)": "25-32"}
    for age in ages.dropna().unique():
        years = [int(number) for number in re.findall(r"[0-9]{1,3}", age)]
        for low, high in _AGE_BANDS:
            if years and low <= min(years) and max(years) <= high:
                bands[age] = f"{low}-{high}"
    return bands
