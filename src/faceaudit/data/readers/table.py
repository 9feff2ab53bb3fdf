"""Read a user's own face table."""

import posixpath
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import LANDMARKS, POINTS, Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.paths import find_on_disk, normalise_path
from faceaudit.data.formats.tables import read_table
from faceaudit.data.formats.text import TEXT
from faceaudit.data.readers.folders import read_folders
from faceaudit.errors import UserError

_IMAGE_COLUMNS = ("path", "file", "filename", "file_name", "image")


def read(path: Path, *, numbered: bool = False, in_place_of_images: Sequence[str] = ()) -> Dataset:
    """Read `path` (relative to the table), `identity` if known, landmarks `x1`, `y1` to `x5`, `y5` if all ten
    columns are there, and any other column as an attribute. A folder must hold a folder for each person.

    Args:
        numbered: Add `_row`, each face's place among the table's rows, and `_rows`, their number.
        in_place_of_images: The columns that it must have if no image is needed. `path` is then optional.
    """
    if path.is_dir():
        if numbered or in_place_of_images:
            raise UserError(f"{path} is a folder; saved embeddings and predictions need a face table, with their rows")
        return read_folders(path)
    # A list of pairs, which names images, can stand in for the identities.
    required = [(name, *_IMAGE_COLUMNS) if name == "identity" else name for name in in_place_of_images]
    table = read_table(path, required or [_IMAGE_COLUMNS])
    column = next((name for name in _IMAGE_COLUMNS if name in table and name not in in_place_of_images), None)
    images = table.pop(column) if column else pd.Series(index=table.index, dtype=TEXT)
    root, notes = path.absolute().parent, Notes()
    faces = pd.DataFrame({"path": _names(images) if in_place_of_images else _paths(images, root, path)})
    identities = table.pop("identity") if "identity" in table else pd.Series(index=table.index, dtype=TEXT)
    spell = partial(cells.identity_spellings, path=path)
    faces["identity"] = cells.unify_spellings([identities], spell)[0].astype(TEXT)
    if identities.notna().any():
        notes.add("faces without an identity", faces["path"][faces["identity"].isna()])
    landmarks = _landmarks(table, path) if set(POINTS) <= set(table.columns) else {}
    for name in table.columns.drop(POINTS if landmarks else []):
        written = table[name]
        faces[name] = cells.unify_spellings([written])[0].astype(TEXT)
        labelled = faces[name].notna()
        notes.add(f"faces with no {name} label", faces["path"][~labelled])
        if faces[name].nunique() < written[labelled].nunique():
            notes.add(f"{name} labels read as another spelling", written[labelled & (written != faces[name])])
    faces = _drop_repeated_rows(faces.assign(**landmarks), path, notes)
    if numbered:
        faces = faces.assign(_row=table.index.get_indexer(faces.index), _rows=len(table))
    return Dataset(faces.reset_index(drop=True), root, notes=notes.table())


def _names(images: pd.Series) -> pd.Series:
    """Return what stands for each face without an image: its path if it has one, else its row."""
    rows = "row " + pd.Series(images.index, images.index).astype(TEXT)
    return images.map(normalise_path, na_action="ignore").astype(TEXT).fillna(rows)


def _paths(written: pd.Series, root: Path, path: Path) -> pd.Series:
    empty = (written.isna() | written.isin(cells.NO_VALUE)).to_numpy()
    cells.refuse(written, empty, path, "names no image; fill it in, or remove the row")
    listed = pd.Series([normalise_path(text) for text in written.tolist()], index=written.index, dtype=TEXT)
    found = pd.Series(find_on_disk(listed.tolist(), root), index=written.index, dtype=TEXT)
    if found.isna().all():
        raise UserError(
            f"{path}: none of its {len(listed):,} images exists, such as {quoted(written.iloc[0])}; "
            f"paths must be absolute or start from the table's folder, {root}"
        )
    # A row of totals or remarks would otherwise be counted as a face that failed.
    remarks = [name for name in listed[found.isna()] if not posixpath.splitext(name)[1][1:].isalnum()]
    wrong = (listed.isin(remarks) | listed.str.contains("\0", regex=False)).to_numpy()
    cells.refuse(written, wrong, path, "is not an image file; correct or remove the row")
    return found.fillna(listed)


def _landmarks(table: pd.DataFrame, path: Path) -> dict[str, np.ndarray]:
    points = np.stack([cells.numbers(table[name], path) for name in POINTS])
    known = np.isfinite(points)
    for name, has in zip(POINTS, known, strict=True):
        cells.refuse(table[name], ~has & known.any(axis=0), path, "is no coordinate; give a face all ten or none")
    return dict(zip(LANDMARKS, np.where(known, points, np.nan), strict=True))


def _drop_repeated_rows(faces: pd.DataFrame, path: Path, notes: Notes) -> pd.DataFrame:
    """Return one row per image, since an image listed twice would be compared with itself."""
    if not faces["path"].duplicated().any():
        return faces
    repeated = faces.duplicated()
    notes.add("repeated rows, read once", faces["path"][repeated])
    paths = faces["path"][~repeated]
    cells.refuse(paths, paths.duplicated().to_numpy(), path, "is also listed above with other labels; keep one row")
    return faces[~repeated]
