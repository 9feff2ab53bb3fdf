"""Read CelebA (Liu et al., 2015), from its authors' text files or Kaggle's CSV files."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import LANDMARKS, Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.names import column_name
from faceaudit.data.formats.tables import read_table
from faceaudit.data.formats.text import read_fields, read_lines
from faceaudit.data.readers.labels import build_dataset, decode_labels, merge_repeated_rows
from faceaudit.data.readers.layout import Layout
from faceaudit.errors import UserError

_IMAGES = "img_align_celeba"
_POINTS = [f"{point}_{axis}" for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"]
_SPLITS = {"0": "train", "1": "validation", "2": "test"}


def read(path: Path) -> Dataset:
    """Read the 40 attributes, and the identities, partition and landmarks if their files are there.

    `Male` becomes `gender`. The other attributes keep their names, in lower case, and are "yes" or "no".
    """
    layout, notes = Layout(path, "celeba"), Notes()
    table = _read_with_header(layout.required_file("list_attr_celeba.txt", "list_attr_celeba.csv"), ["male"])
    root = layout.folder(lambda folder: folder.path.name.lower() == _IMAGES and folder.has_images())
    if root is None:
        raise layout.missing(f"images in a folder {_IMAGES}")
    labels = {"gender": decode_labels(table.pop("male"), {"1": "male", "-1": "female", "0": "female"}, "gender", notes)}
    for name in table.columns.drop("image_id"):
        labels[name] = decode_labels(table[name], {"1": "yes", "-1": "no", "0": "no"}, name, notes)
    faces = merge_repeated_rows(pd.DataFrame({"path": table["image_id"], **labels}), notes)
    if file := layout.file("identity_CelebA.txt"):
        faces.insert(1, "identity", _by_image(read_fields(file, ["image_id", "identity"]), faces, notes)["identity"])
        notes.add("faces without an identity", faces["path"][faces["identity"].isna()])
    if file := layout.file("list_eval_partition.txt", "list_eval_partition.csv"):
        columns = ["image_id", "partition"]
        listed = read_table(file, columns) if file.suffix.lower() == ".csv" else read_fields(file, columns)
        faces["split"] = decode_labels(_by_image(listed, faces, notes)["partition"], _SPLITS, "split", notes)
    if file := layout.file("list_landmarks_align_celeba.txt", "list_landmarks_align_celeba.csv"):
        listed = _read_with_header(file, _POINTS)
        points = {name: cells.numbers(listed[point], file) for name, point in zip(LANDMARKS, _POINTS, strict=True)}
        faces = faces.join(_by_image(listed[["image_id"]].assign(**points), faces, notes))
    return build_dataset(faces, root, notes)


def _read_with_header(file: Path, required: Sequence[str]) -> pd.DataFrame:
    """Read a list from CSV, or from text that starts with the row count and the names of all columns but the first."""
    if file.suffix.lower() == ".csv":
        table = read_table(file, ["image_id", *required])
        cells.refuse(table["image_id"], table["image_id"].isna().to_numpy(), file, "names no image; get the file again")
        return table
    count, header = [*read_lines(file, 2), "", ""][:2]
    names = [column_name(name) for name in header.split()]
    if not set(required) <= set(names):
        raise UserError(f"{file}, row 2: expected column names such as '{required[0]}'; get the file again")
    table = read_fields(file, ["image_id", *names], skip=2)
    if count.strip() != str(len(table)):
        raise UserError(f"{file} has {len(table):,} rows, not the number in its first line; get the whole file")
    return table


def _by_image(listed: pd.DataFrame, faces: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Return the rows of another list in the order of `faces`."""
    listed = merge_repeated_rows(listed.rename(columns={"image_id": "path"}), notes)
    return listed.set_index("path").reindex(faces["path"]).set_axis(faces.index)
