"""Read photos that lie in a folder for each person."""

from functools import partial
from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.formats import cells
from faceaudit.data.formats.paths import IMAGE_SUFFIXES, files_under
from faceaudit.data.formats.text import TEXT
from faceaudit.errors import UserError


def read_folders(path: Path) -> Dataset:
    """Return the images at any depth in each folder of `path`, with that folder's name as their identity."""
    files, notes = pd.Series(files_under(path), dtype=TEXT), Notes()
    # The figures of an audit that was written among the photos show no person.
    audits = tuple(name.removesuffix("study.yaml") for name in files[files.str.endswith("/study.yaml")])
    files = files[~files.str.startswith(audits)] if audits else files
    inside, image = files.str.contains("/", regex=False), files.str.lower().str.endswith(IMAGE_SUFFIXES)
    notes.add("images that are in nobody's folder, left out", files[image & ~inside])
    notes.add("files that are not images, left out", files[inside & ~image])
    paths = files[inside & image].reset_index(drop=True)
    if paths.empty:
        raise UserError(
            f"{path} has no folders with images; give a folder that has one for each person, a face table, or a "
            f"data set with its reader, as in utkface:{path}"
        )
    folders, spell = paths.str.replace("/.*", "", regex=True), partial(cells.identity_spellings, path=path)
    faces = pd.DataFrame({"path": paths, "identity": cells.unify_spellings([folders], spell)[0].astype(TEXT)})
    notes.add("faces without an identity", paths[faces["identity"].isna()])
    return Dataset(faces, path.absolute(), notes=notes.table())
