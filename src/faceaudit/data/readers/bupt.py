"""Read BUPT-Balancedface (Wang and Deng, 2020), from the RecordIO files with their list or from the image tree."""

from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.paths import images_under
from faceaudit.data.formats.recordio import image_records, read_record
from faceaudit.data.formats.text import TEXT, read_fields
from faceaudit.data.readers.labels import build_dataset, decode_labels, folder_names
from faceaudit.data.readers.layout import ETHNICITIES, Layout
from faceaudit.errors import UserError

_GROUPS = {"0": "Caucasian", "1": "Indian", "2": "Asian", "3": "African"}
_CHECKED_RECORDS = 200


def read(path: Path, form: str | None = None) -> Dataset:
    """Read BUPT in `form` "rec" or "images". By default the records if they are there, since those are aligned."""
    if form not in (None, "rec", "images"):
        raise UserError(f"BUPT has no form '{form}'; choose rec or images")
    layout = Layout(path, "bupt")
    if form != "images" and (records := layout.file("train.rec")):
        return _read_records(records, layout.file("train_balancedface.lst") or layout.file("*.lst"))
    tree = layout.folder(lambda folder: folder.path.name in ETHNICITIES and folder.folders)
    if form == "rec" or tree is None:
        raise layout.missing("train.rec" if form == "rec" else "train.rec or race_per_7000/<Group>/<id>")
    return _read_tree(layout, tree.parent)


def _read_records(file: Path, listing: Path | None) -> Dataset:
    if listing is None:
        raise UserError(
            f"{file} holds no groups; they are in train_balancedface.lst, which comes beside the archive: "
            f"put it into {file.parent}"
        )
    records, notes = image_records(file), Notes()
    listed = read_fields(listing, ["path", "identity", "group"], delimiter="\t")
    if len(listed) != len(records):
        raise UserError(f"{listing} has {len(listed):,} rows for the {len(records):,} images of {file}; get both again")
    # The list is matched to the records by position alone, so a sample of the records' own labels must agree.
    identities = cells.whole_numbers(listed["identity"], listing)
    wrong = np.zeros(len(listed), bool)
    for row in np.unique(np.linspace(0, len(listed) - 1, _CHECKED_RECORDS).astype(int)):
        wrong[row] = read_record(file, *records.iloc[row]).labels[0] != identities[row]
    cells.refuse(listed["identity"], wrong, listing, f"is not that of its record in {file.name}; get both again")
    faces = pd.DataFrame(
        {
            "path": f"{file.name}/" + records.index.astype("int64[pyarrow]").astype(TEXT),
            "identity": listed["identity"].array,
            "ethnicity": decode_labels(listed["group"], _GROUPS, "ethnicity", notes).array,
            "_file": file.name,
            "_offset": records["offset"].to_numpy(),
            "_length": records["length"].to_numpy(),
        }
    )
    return build_dataset(faces, file.parent, notes, aligned=True)


def _read_tree(layout: Layout, root: Path) -> Dataset:
    notes = Notes()
    found = {group: [f"{group}/{name}" for name in images_under(root / group) if "/" in name] for group in ETHNICITIES}
    notes.add("groups whose files are missing", [group for group, paths in found.items() if not paths])
    if not any(found.values()):
        raise layout.missing("images in <Group>/<id>")
    faces = pd.concat(pd.DataFrame({"path": paths, "ethnicity": group}, dtype=TEXT) for group, paths in found.items())
    faces.insert(1, "identity", folder_names(faces["path"]))
    return build_dataset(faces, root, notes)
