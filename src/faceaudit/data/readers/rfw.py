"""Read Racial Faces in the Wild (Wang et al., 2019), from the image tree with its lists or from the .bin pair files."""

from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import LANDMARKS, Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.binfile import read_bin
from faceaudit.data.formats.pairlists import equal_folds, read_lfw_list, with_listed_images
from faceaudit.data.formats.paths import images_under
from faceaudit.data.formats.text import read_fields
from faceaudit.data.pairs import pairs_as_rows
from faceaudit.data.readers.labels import build_dataset, folder_names
from faceaudit.data.readers.layout import ETHNICITIES, Layout
from faceaudit.errors import UserError

Group = tuple[pd.DataFrame, pd.DataFrame]
"""The faces of one group, and its pairs as rows of those."""


def read(path: Path, form: str | None = None) -> Dataset:
    """Read RFW in `form` "images" or "bin". By default the images, if their lists are there."""
    if form not in (None, "images", "bin"):
        raise UserError(f"RFW has no form '{form}'; choose images or bin")
    layout, notes = Layout(path, "rfw"), Notes()
    lists = _files_by_group(layout, "{}_pairs.txt") if form != "bin" else {}
    bins = _files_by_group(layout, "{}_test.bin") if form != "images" else {}
    # The lists lie in folders named after the groups too, but those hold no folders.
    tree = layout.folder(lambda folder: folder.path.name in ETHNICITIES and folder.folders)
    if lists and tree:
        root = tree.parent
        groups = {name: _read_tree(layout, root, name, file, notes) for name, file in lists.items()}
    elif bins:
        root = next(iter(bins.values())).parent
        groups = {name: _read_pair_file(file, root) for name, file in bins.items()}
    else:
        raise layout.missing(
            "images in data/<Group>/<id>" if lists else "txts/<Group>/<Group>_pairs.txt or <Group>_test.bin"
        )
    notes.add("groups whose files are missing", [name for name in ETHNICITIES if name not in groups])
    tables: list[pd.DataFrame] = []
    shifted = []
    for name, (faces, pairs) in groups.items():
        start = sum(map(len, tables))
        tables.append(faces.assign(ethnicity=name))
        shifted.append(pairs.assign(a=pairs["a"] + start, b=pairs["b"] + start))
    faces, pairs = pd.concat(tables), pd.concat(shifted, ignore_index=True)
    return build_dataset(faces, root, notes, pairs=pairs, aligned="_file" in faces)


def _files_by_group(layout: Layout, pattern: str) -> dict[str, Path]:
    return {name: file for name in ETHNICITIES if (file := layout.file(pattern.format(name)))}


def _read_tree(layout: Layout, root: Path, group: str, pair_list: Path, notes: Notes) -> Group:
    listed = read_lfw_list(pair_list)
    if "fold" not in listed:
        raise UserError(f"{pair_list} is not ten equal runs of genuine then impostor pairs; get the whole file")
    landmarks = _read_landmarks(layout.file(f"{group}_lmk.txt"), notes)
    paths = pd.Series(with_listed_images([*landmarks.index, *images_under(root / group)], listed))
    faces = pd.DataFrame({"path": paths, "identity": folder_names(paths)}).join(landmarks, on="path")
    pairs = pairs_as_rows(listed, faces, pair_list, by_stem=True)
    # Some file names occur in several groups, so the group is part of the key.
    faces["path"] = f"{group}/" + faces["path"]
    notes.add("faces without landmarks, left to the detector", faces["path"][faces[LANDMARKS[0]].isna()])
    return faces, pairs


def _read_landmarks(file: Path | None, notes: Notes) -> pd.DataFrame:
    """Return the five landmarks of each image, indexed by `<id>/<file>`."""
    if file is None:
        return pd.DataFrame(columns=LANDMARKS, dtype=float)
    fields = read_fields(file, ["path", "label", *LANDMARKS])
    paths = pd.Index(["/".join(path.replace("\\", "/").split("/")[-2:]) for path in fields["path"]])
    notes.add("repeated rows, read once", paths[paths.duplicated()])
    return pd.DataFrame({name: cells.numbers(fields[name], file) for name in LANDMARKS}, paths)[~paths.duplicated()]


def _read_pair_file(file: Path, root: Path) -> Group:
    """Return a pair file's faces and pairs. An image that pairs repeat becomes one face, to be embedded once."""
    images, genuine = read_bin(file)
    if file.parent != root:
        raise UserError(f"{file} is not in the folder of the other pair files, {root}; move it there")
    first: dict[bytes, int] = {}
    positions, rows = np.unique([first.setdefault(image, at) for at, image in enumerate(images)], return_inverse=True)
    faces = pd.DataFrame(
        {
            "path": [f"{file.name}/{position:05d}" for position in positions],
            "_file": file.name,
            "_offset": positions,
            "_length": [len(images[position]) for position in positions],
        }
    )
    a, b = rows.astype(np.int32).reshape(-1, 2).T
    return faces, pd.DataFrame({"a": a, "b": b, "genuine": genuine, "fold": equal_folds(len(genuine))})
