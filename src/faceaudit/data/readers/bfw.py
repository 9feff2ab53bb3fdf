"""Read Balanced Faces in the Wild (Robinson et al., 2020)."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.paths import posix
from faceaudit.data.formats.tables import read_table
from faceaudit.data.pairs import numbered_pairs
from faceaudit.data.readers.labels import GENDERS, decoded, person_of, published, without_repeats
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
        raise layout.lacks("images in folders such as asian_females")
    root = max(roots, key=lambda root: (root.is_relative_to(layout.path), "uncrop" in str(root).lower()))
    table = read_table(file, _COLUMNS, wanted=_COLUMNS.__contains__, limit=MAX_PAIRS)
    sides = []
    for side in "12":
        cells.refuse(table[f"p{side}"], table[f"p{side}"].isna().to_numpy(), file, "names no image; get the file again")
        columns = {f"p{side}": "path", f"g{side}": "gender", f"e{side}": "ethnicity"}
        sides.append(table[list(columns)].drop_duplicates().rename(columns=columns))
    faces = pd.concat(sides, ignore_index=True)
    faces = faces.assign(path=faces["path"].map(posix)).drop_duplicates().sort_values("path")
    faces["gender"] = decoded(faces["gender"], GENDERS, "gender", notes)
    faces["ethnicity"] = decoded(faces["ethnicity"], _ETHNICITIES, "ethnicity", notes)
    faces = without_repeats(faces, notes)
    faces.insert(1, "identity", person_of(faces["path"]))
    listed = table.rename(columns={"p1": "path_a", "p2": "path_b"}).assign(
        genuine=cells.genuine_flags(table["label"], file), fold=cells.folds(table["fold"], file)
    )
    pairs = numbered_pairs(listed, faces, file)
    return published(faces, root, notes, pairs=pairs)
