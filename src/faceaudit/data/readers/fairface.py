"""Read FairFace (Karkkainen and Joo, 2021)."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.paths import normalise_path
from faceaudit.data.formats.tables import read_table
from faceaudit.data.readers.labels import GENDERS, build_dataset, decode_labels, merge_repeated_rows
from faceaudit.data.readers.layout import Layout
from faceaudit.errors import UserError

_SPLITS = {"train": "train", "val": "validation"}
_RACES = ("Black", "East Asian", "Indian", "Latino_Hispanic", "Middle Eastern", "Southeast Asian", "White")


def read(path: Path, split: str = "all") -> Dataset:
    """Read `fairface_label_<split>.csv` for `split` "train" or "val", or with "all" each split that is there.

    `path` may also be one label file, under any name.
    """
    if split not in (*_SPLITS, "all"):
        raise UserError(f"FairFace has no split '{split}'; choose train, val or all")
    layout, notes = Layout(path, "fairface"), Notes()
    if split == "all" and layout.path.name in _SPLITS:
        split = layout.path.name
    images = layout.folder(lambda folder: folder.path.name in _SPLITS and folder.has_images())
    files = [path] if path.is_file() else _label_files(layout, split, images, notes)
    if images is None:
        raise layout.missing("images in a folder train or val")
    tables = [read_table(file, ["file", "age", "gender", "race"]) for file in files]
    for file, table in zip(files, tables, strict=True):
        cells.refuse(table["file"], table["file"].isna().to_numpy(), file, "names no image; get the file again")
    table = pd.concat(tables, ignore_index=True)
    paths = table["file"].map(normalise_path)
    races = {name.lower().replace("_", gap): name for name in _RACES for gap in "_ "}
    faces = pd.DataFrame(
        {
            "path": paths,
            "gender": decode_labels(table["gender"], GENDERS, "gender", notes),
            "race": decode_labels(table["race"], races, "race", notes),
            "age": cells.unify_spellings([table["age"]])[0].astype(table["age"].dtype),
            "split": paths.str.replace(r"/.*", "", regex=True).map(_SPLITS),
        }
    )
    # The edition with a margin of 1.25 shows the head and shoulders, so its faces have yet to be cropped.
    aligned = "margin125" not in images.parent.name
    return build_dataset(merge_repeated_rows(faces, notes), images.parent, notes, aligned=aligned)


def _label_files(layout: Layout, split: str, images: Path | None, notes: Notes) -> list[Path]:
    if split != "all":
        return [layout.required_file(f"fairface_label_{split}.csv")]
    files = {name: file for name in _SPLITS if (file := layout.file(f"fairface_label_{name}.csv"))}
    if not files:
        raise layout.missing("fairface_label_val.csv or fairface_label_train.csv")
    present = {name: file for name, file in files.items() if images and (images.parent / name).is_dir()} or files
    notes.add("splits whose images are missing, left out", [name for name in files if name not in present])
    return list(present.values())
