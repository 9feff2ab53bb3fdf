"""Read UTKFace (Zhang, Song and Qi, 2017), cropped or in the wild."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.readers.labels import build_dataset, decode_labels, parse_image_names
from faceaudit.data.readers.layout import Layout

# With a field missing, nobody can tell whether the other is the gender or the race.
_NAME = r"^(?P<age>[0-9]{1,3})_(?:(?P<gender>[0-9]*)_(?P<race>[0-9]*)_|[0-9]*_)[0-9]{8}"
_GENDERS = {"0": "male", "1": "female"}
_RACES = {"0": "White", "1": "Black", "2": "Asian", "3": "Indian", "4": "Others"}


def read(path: Path) -> Dataset:
    """Read images named `<age>_<gender>_<race>_<time>`: those of the folder UTKFace if there is one, since
    copies repeat them in other folders, and else all below `path`."""
    layout, notes = Layout(path, "utkface"), Notes()
    root = layout.folder(lambda folder: folder.path.name == "UTKFace" and folder.has_images()) or layout.path
    images = parse_image_names(layout, root, _NAME, "25_0_1_20170116174525125.jpg.chip.jpg", notes)
    # The cropped and the uncropped edition show the same photos.
    cropped = images["name"].str.contains(".chip.", regex=False)
    if aligned := bool(cropped.any()):
        notes.add("uncropped images beside the cropped edition, left out", images["name"][~cropped])
        images = images[cropped]
    notes.add("names that lack a field", images["name"][images["gender"].isna()])
    faces = pd.DataFrame(
        {
            "path": images["path"],
            "gender": decode_labels(images["gender"], _GENDERS, "gender", notes),
            "race": decode_labels(images["race"], _RACES, "race", notes),
            "age": images["age"],
            "age_band": images["age"].map(_age_band),
        }
    )
    return build_dataset(faces, root, notes, aligned=aligned)


def _age_band(age: str) -> str:
    """Return an age's band as FairFace defines them, so that the two sets can be compared."""
    years = int(age)
    if years < 10:
        return "0-2" if years < 3 else "3-9"
    return f"{years // 10}0-{years // 10}9" if years < 70 else "more than 70"
