"""Read Balanced Faces in the Wild (Robinson et al., 2020)."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.paths import normalise_path
from faceaudit.data.formats.tables import read_table
from faceaudit.data.pairs import pairs_as_rows
from faceaudit.data.readers.labels import GENDERS, build_dataset, decode_labels, folder_names, merge_repeated_rows
from faceaudit.data.readers.layout import BFW_SUBGROUPS, Layout, matches

_COLUMNS = ("fold", "p1", "p2", "label", "g1", "g2", "e1", "e2")
_ETHNICITIES = {"a": "Asian", "b": "Black", "i": "Indian", "w": "White"}


def read(path: Path) -> Dataset:
    """Read the pairs, folds and labels of `bfw-*-datatable.csv`. Uncropped images are preferred to the authors' crops,
    which follow another template than ArcFace's."""
    layout, notes = Layout(path, "bfw"), Notes()
    file = layout.required_file("bfw*datatable*.csv")
    roots = [folder.path.parent for folder in layout.folders if matches(folder.path.name, BFW_SUBGROUPS)]
    if not roots:
        raise layout.missing("images in folders such as asian_females")
    root = max(roots, key=lambda root: (root.is_relative_to(layout.path), "uncrop" in str(root).lower()))
    table = read_table(file, _COLUMNS, wanted=_COLUMNS.__contains__, limit=MAX_PAIRS)
    sides = []
    for side in "12":
        cells.refuse(table[f"p{side}"], table[f"p{side}"].isna().to_numpy(), file, "names no image; get the file again")
        columns = {f"p{side}": "path", f"g{side}": "gender", f"e{side}": "ethnicity"}
        sides.append(table[list(columns)].drop_duplicates().rename(columns=columns))
    faces = pd.concat(sides, ignore_index=True)
    faces = faces.assign(path=faces["path"].map(normalise_path)).drop_duplicates().sort_values("path")
    faces["gender"] = decode_labels(faces["gender"], GENDERS, "gender", notes)
    faces["ethnicity"] = decode_labels(faces["ethnicity"], _ETHNICITIES, "ethnicity", notes)
    faces = merge_repeated_rows(faces, notes)
    faces.insert(1, "identity", folder_names(faces["path"]))
    listed = table.rename(columns={"p1": "path_a", "p2": "path_b"}).assign(
        genuine=cells.genuine_flags(table["label"], file), fold=cells.folds(table["fold"], file)
    )
    pairs = pairs_as_rows(listed, faces, file)
    return build_dataset(faces, root, notes, pairs=pairs)
