"""Decode and tidy the labels of published data sets, for all readers. Faults in them are counted, not refused."""

import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats.names import label_key, quoted
from faceaudit.data.formats.paths import images_under
from faceaudit.data.formats.text import TEXT
from faceaudit.data.readers.layout import Layout
from faceaudit.errors import UserError

GENDERS = {"f": "female", "female": "female", "m": "male", "male": "male"}


def decode_labels(codes: pd.Series, meanings: Mapping[str, str], what: str, notes: Notes) -> pd.Series:
    """Return the label for each code, whatever its letter case. Unknown codes are counted and become null."""
    positions, distinct = pd.factorize(codes)
    labels = pd.array([meanings.get(label_key(code)) for code in distinct], dtype=TEXT)
    result = pd.Series(labels.take(positions, allow_fill=True), index=codes.index)
    notes.add(f"faces with a missing or unknown {what} label", codes[result.isna()].fillna("(empty)"))
    return result


def merge_repeated_rows(faces: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Return one row per path. A label on which the repeated rows disagree becomes null."""
    repeated = faces["path"].duplicated()
    if not repeated.any():
        return faces
    notes.add("repeated rows, read once", faces["path"][repeated])
    copies = faces[faces["path"].duplicated(keep=False)].groupby("path")
    agreed, disputed = copies.first(), copies.nunique() > 1
    faces = faces[~repeated].set_index("path")
    for name in faces.columns:
        faces.loc[agreed.index, name] = agreed[name].mask(disputed[name])
        notes.add(f"faces listed with conflicting {name} labels, left unlabelled", agreed.index[disputed[name]])
    return faces.reset_index()


def parse_image_names(layout: Layout, root: Path, pattern: str, example: str, notes: Notes) -> pd.DataFrame:
    """Return `path`, `name` and the groups of `pattern` for each image below `root`.

    File names must be unique in the data set: copies are left out, as are names that do not match.
    """
    paths = pd.Series(images_under(root), dtype=TEXT)
    images = pd.DataFrame({"path": paths, "name": paths.str.replace(r"^.*/", "", regex=True)})
    copies = images["name"].duplicated()
    notes.add("copies of an image in another folder, left out", images["path"][copies])
    fields = images["name"][~copies].str.extract(pattern).dropna(how="all")
    if fields.empty:
        raise layout.missing(f"images named like {example}")
    notes.add("images whose name is malformed, left out", images["name"][~copies].drop(fields.index))
    return images.join(fields, how="inner")


def folder_names(paths: pd.Series) -> pd.Series:
    """Return the name of the folder that each image is in."""
    return paths.str.replace(r"^(?:.*/)?([^/]*)/[^/]*$", r"\1", regex=True)


def build_dataset(
    faces: pd.DataFrame, root: Path, notes: Notes, *, pairs: pd.DataFrame | None = None, aligned: bool = False
) -> Dataset:
    """Return a reader's table as a `Dataset`, with a note on the people who are in two groups."""
    faces = faces.reset_index(drop=True)
    if "identity" not in faces:
        faces.insert(1, "identity", None)
    faces = faces.astype({name: TEXT for name in faces.columns if not name.startswith("_")})
    if "_file" not in faces:
        require_some_image(faces["path"], root)
    for name in faces.columns.intersection(["gender", "ethnicity"]):
        groups = faces[["identity", name]].dropna().drop_duplicates()["identity"]
        notes.add(f"people with two {name} labels, kept as published", groups[groups.duplicated()].unique())
    return Dataset(faces.assign(_published=True), root, pairs, aligned, notes.table())


def require_some_image(paths: pd.Series, root: Path) -> None:
    """Refuse a folder that has none of the images. Single missing images are counted later, as unreadable."""
    if not any(os.path.isfile(f"{root}/{path}") for path in paths):  # noqa: PTH113 (a Path per face is slow)
        raise UserError(
            f"{root}: none of the {len(paths):,} listed images is there, such as {quoted(paths.iloc[0])}; "
            "unpack the images into that folder"
        )
