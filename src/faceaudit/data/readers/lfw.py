"""Read Labeled Faces in the Wild (Huang et al., 2007), with the gender lists of Afifi and Abdelhamed (2019)."""

import json
import re
from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats.pairlists import read_lfw_list, with_listed_images
from faceaudit.data.formats.paths import images_under
from faceaudit.data.formats.text import read_lines
from faceaudit.data.pairs import pairs_as_rows
from faceaudit.data.readers.labels import build_dataset, folder_names
from faceaudit.data.readers.layout import Folder, Layout
from faceaudit.errors import UserError

_RACES = {
    "eastasian": "asian",
    "asianindian": "indian",
    "nativeamerican": "native american",
    "pacificislander": "pacific islander",
}


def read(path: Path) -> Dataset:
    """Read `<Name>/<Name>_NNNN.jpg` of any edition, and `pairs.txt` and the lists of gender and race if there."""
    layout, notes = Layout(path, "lfw"), Notes()
    root = layout.folder(_holds_people)
    if root is None:
        raise layout.missing("images named <Name>/<Name>_0001.jpg")
    paths = [name for name in images_under(root) if name.count("/") == 1]
    pair_list = layout.file("pairs.txt") or layout.file("pairs.csv")
    listed = read_lfw_list(pair_list) if pair_list else None
    faces = pd.DataFrame({"path": paths if listed is None else with_listed_images(paths, listed)})
    faces["identity"] = folder_names(faces["path"])
    if layout.file("female_names.txt", "male_names.txt"):
        faces["gender"] = faces["identity"].map(_genders(layout, notes))
        notes.add("faces with no gender label", faces["path"][faces["gender"].isna()])
    if races := layout.file("lfw_race_dict.json"):
        faces["race"] = faces["identity"].map(_races(races, notes))
    pairs = pairs_as_rows(listed, faces, pair_list, by_stem=True) if pair_list else None
    return build_dataset(faces, root, notes, pairs=pairs)


def _holds_people(folder: Folder) -> bool:
    return any(any((folder.path / name).glob(f"{name}_[0-9][0-9][0-9][0-9].*")) for name in folder.folders[:20])


def _races(file: Path, notes: Notes) -> dict[str, str]:
    """Return the race of each person who has exactly one in the labels of USC's SAIL."""
    try:
        labels = pd.Series(json.loads("".join(read_lines(file))), dtype="str")
    except json.JSONDecodeError:
        raise UserError(f"{file} is damaged or cut short; get it again") from None
    several = labels.str.contains(",")
    notes.add("people with several races, left unlabelled", labels.index[several])
    return labels[~several].replace(_RACES).str.title().to_dict()


def _genders(layout: Layout, notes: Notes) -> dict[str, str]:
    """Return the gender of each person who is in exactly one list."""
    people = {}
    for gender in ("female", "male"):
        written = read_lines(layout.required_file(f"{gender}_names.txt"))
        lines = pd.Series([line.strip() for line in written if line.strip()], dtype=object)
        notes.add("repeated entries in a gender list", lines[lines.duplicated()])
        entries = {line: re.fullmatch(r"(.+)_\d{4}(\.\w+)?", line) for line in lines}
        notes.add("malformed entries in a gender list", [line for line, match in entries.items() if not match])
        people[gender] = {match[1] for match in entries.values() if match}
    both = people["female"] & people["male"]
    notes.add("people in both gender lists, left unlabelled", sorted(both))
    return {person: gender for gender, names in people.items() for person in names - both}
