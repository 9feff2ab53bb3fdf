"""Read a table of people, and give their attributes to their faces or to their pairs."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.dataset import Dataset, Notes
from faceaudit.data.faces import attribute_names
from faceaudit.data.formats import cells
from faceaudit.data.formats.names import label_key, quoted
from faceaudit.data.formats.tables import read_table
from faceaudit.data.formats.text import TEXT
from faceaudit.errors import UserError

_NAMING = ("identity", "person", "name", "subject", "subject_id", "subject id", "id", "folder")


def read_people(path: Path, identities: Collection[str], notes: Notes) -> pd.DataFrame:
    """Return the attributes of each of the `identities`, indexed by those, and null where the table lacks the person.

    The people whom either side lacks go into the notes.
    """
    if not len(identities):
        raise UserError(f"{path} describes people, but the faces or pairs have no identities; add those")
    table = read_table(path, [_NAMING], wanted=lambda name: name != "path")
    spell = partial(cells.identity_spellings, path=path)
    names = cells.unify_spellings([table.pop(_naming_column(table, identities, path))], spell)[0].astype(TEXT)
    notes.add("rows of the table of people that name nobody", [f"row {row}" for row in names.index[names.isna()]])
    for column in table:
        table[column] = cells.unify_spellings([table[column]])[0].astype(TEXT)
    once = names.notna() & ~table.assign(_name=names).duplicated()
    notes.add("repeated rows of the table of people, read once", names[names.notna() & ~once])
    table, names = table[once], names[once]
    cells.refuse(names, names.duplicated().to_numpy(), path, "is also listed above with other labels; keep one row")

    found = _match(names.tolist(), identities, path)
    notes.add("people who are not in the table of people, and so in no group", sorted(set(identities) - set(found)))
    notes.add("people in the table of people who have no face or pair", names[~names.isin(found.values())])
    respelled = [f"{name} = {identity}" for identity, name in found.items() if name != identity]
    notes.add("people whom the table of people spells differently", respelled)
    people = table.set_axis(pd.Index(names)).loc[list(found.values())].set_axis(pd.Index(list(found), dtype=TEXT))
    for column in people:
        notes.add(f"people with no {column} label", people.index[people[column].isna()])
    return people.reindex(pd.Index(identities, dtype=TEXT))


def with_people(dataset: Dataset, path: Path) -> Dataset:
    """Return the faces with their people's attributes. Where both have a column, each fills the other's gaps."""
    faces, notes = dataset.faces, Notes()
    people = read_people(path, faces["identity"].dropna().unique(), notes)
    added = people.reindex(faces["identity"]).set_axis(faces.index)
    for column in added.columns.intersection(faces.columns):
        own, theirs = (side.astype(TEXT) for side in cells.unify_spellings([faces[column], added[column]]))
        if len(differ := np.flatnonzero(own.notna() & theirs.notna() & (own != theirs))):
            person, ours, other = (quoted(side.iloc[differ[0]]) for side in (faces["identity"], own, theirs))
            raise UserError(
                f"{path} gives {person} the {column} {other}, but the faces say {ours}; correct or rename one"
            )
        added[column] = own.fillna(theirs)
    return replace(dataset, faces=faces.assign(**added), notes=pd.concat([dataset.notes, notes.table()]))


def with_gallery(probes: Dataset, gallery: Dataset, path: Path) -> Dataset:
    """Return the faces of a gallery, marked as `_gallery`, and then the probes. A person's labels serve both."""
    enrolled, searched = gallery.faces, probes.faces
    if enrolled["identity"].isna().any():
        raise UserError(f"{path}: every face of a gallery needs an identity")
    if gallery.root != probes.root:
        enrolled = enrolled.assign(path=[(gallery.root / name).as_posix() for name in enrolled["path"]])
    if "_row" in searched:  # Saved embeddings hold the probes first.
        rows = searched["_rows"].iloc[0]
        enrolled, total = enrolled.assign(_row=enrolled["_row"] + rows), enrolled["_rows"].iloc[0] + rows
        enrolled, searched = enrolled.assign(_rows=total), searched.assign(_rows=total)
    faces = pd.concat([enrolled.assign(_gallery=True), searched.assign(_gallery=False)], ignore_index=True)
    faces["identity"] = cells.unify_spellings([faces["identity"]], partial(cells.identity_spellings, path=path))[
        0
    ].astype(TEXT)
    if not faces["identity"][len(enrolled) :].isin(faces["identity"][: len(enrolled)]).any():
        raise UserError(
            f"{path}: none of its people, such as {quoted(enrolled['identity'].iloc[0])}, is among the probes; "
            "name them alike in both tables"
        )
    for name in attribute_names(faces):
        faces[name] = cells.unify_spellings([faces[name].astype(TEXT)])[0].astype(TEXT)
        if name not in enrolled or name not in searched:
            lacking = faces["_gallery"] == (name not in enrolled)
            faces[name] = faces[name].mask(lacking, faces.groupby("identity")[name].transform("first"))
    return Dataset(faces, probes.root, aligned=probes.aligned, notes=pd.concat([probes.notes, gallery.notes]))


def _naming_column(table: pd.DataFrame, identities: Collection[str], path: Path) -> str:
    """Return `identity`, or else the only column of a usual name that holds some of the people."""
    usual = ["identity"] if "identity" in table else [name for name in _NAMING if name in table]
    keys = set(map(_loosely, identities))
    fitting = [name for name in usual if not keys.isdisjoint(map(_loosely, table[name].dropna()))]
    if len(fitting) > 1:
        raise UserError(f"{path}: both {fitting[0]!r} and {fitting[1]!r} could name the people; call one 'identity'")
    if not fitting:
        listed = "".join(f", such as {quoted(name)}," for name in table[usual[0]].dropna()[:1])
        raise UserError(
            f"{path}: nobody in its column {usual[0]!r}{listed} is among the folders or identities, such as "
            f"{quoted(next(iter(identities)))}; name the people alike, in a column 'identity'"
        )
    return fitting[0]


def _match(names: Sequence[str], identities: Collection[str], path: Path) -> dict[str, str]:
    """Return the table's name for each identity that it has: the same text, or else the only one that is nearly so."""
    listed = set(names)
    found = {identity: identity for identity in identities if identity in listed}
    alike: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, spellings in enumerate((identities, names)):
        for text in spellings:
            if text not in found:
                alike[_loosely(text)][side].append(text)
    for ours, theirs in filter(all, alike.values()):
        if len(ours) + len(theirs) > 2:
            raise UserError(
                f"{path}: cannot tell whether {' or '.join(map(quoted, theirs[:2]))} is "
                f"{' or '.join(map(quoted, ours[:2]))}; spell each person exactly, in a column of text"
            )
        found[ours[0]] = theirs[0]
    return found


def _loosely(name: str) -> str:
    """Return what is left of a name whatever its letter case, its spaces or underscores, and its leading zeros."""
    key = re.sub(r"[\s_]+", " ", label_key(name)).strip()
    return re.sub(r"^0*([0-9]+)([.,]0+)?$", r"\1", key)
