"""Read the Chicago Face Database (Ma, Correll and Wittenbrink, 2015), with its multiracial and Indian extensions."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.readers.labels import GENDERS, build_dataset, decode_labels, parse_image_names
from faceaudit.data.readers.layout import Layout

_NAME = r"(?i)^CFD-(?P<race>[A-Z])(?P<gender>[A-Z])-?(?P<model>\d+)-\d+(?:-\d+)?-(?P<expression>[A-Z]+)\s*\.\w+$"
_ETHNICITIES = {"a": "Asian", "b": "Black", "l": "Latino", "w": "White", "m": "Multiracial", "i": "Indian"}
_EXPRESSIONS = {"n": "neutral", "a": "angry", "f": "fearful", "hc": "happy, closed mouth", "ho": "happy, open mouth"}


def read(path: Path) -> Dataset:
    """Read all images below `path`. Names such as CFD-AF-200-228-N.jpg hold the labels."""
    layout, notes = Layout(path, "cfd"), Notes()
    images = parse_image_names(layout, layout.path, _NAME, "CFD-AF-200-228-N.jpg", notes)
    faces = pd.DataFrame(
        {
            "path": images["path"],
            "identity": (images["race"] + images["gender"]).str.upper() + "-" + images["model"],
            "gender": decode_labels(images["gender"], GENDERS, "gender", notes),
            "ethnicity": decode_labels(images["race"], _ETHNICITIES, "ethnicity", notes),
            "expression": decode_labels(images["expression"], _EXPRESSIONS, "expression", notes),
        }
    )
    return build_dataset(faces, layout.path, notes)
