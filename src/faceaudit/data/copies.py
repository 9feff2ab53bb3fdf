"""Find duplicate photos and duplicate pairs, decide which rows count, and note the others."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from faceaudit.data.dataset import Notes
from faceaudit.data.identities import pair_keys, person_codes


@dataclass(frozen=True)
class Copies:
    """Which faces show the same photo.

    Attributes:
        original: For each face, the row that stands for its photo: usually its own, and -1 if the photo is filed
            under several people and this one may be the wrong one.
        couples: (N, 2), the codes of people who share a photo, and so may be one person.
    """

    original: np.ndarray
    couples: np.ndarray

    @property
    def counted(self) -> np.ndarray:
        """Whether each face is the one that stands for its photo."""
        return self.original == np.arange(len(self.original))


def find_copies(faces: pd.DataFrame, photos: np.ndarray, labels: list[str]) -> Copies:
    """Return which faces count among those with the same number in `photos`, where -1 is equal to none.

    The first of equal photos counts if all have the same identity and `labels`. A photo under several people stays with
    the only one of them who has other photos. Otherwise nothing tells which row is right, and none counts.
    """
    original, people = np.arange(len(faces)), person_codes(faces)
    repeated = np.flatnonzero(pd.Series(photos).duplicated(keep=False).to_numpy() & (photos >= 0))
    if not len(repeated):
        return Copies(original, np.empty((0, 2), np.int32))
    rows = pd.DataFrame({"row": repeated, "photo": photos[repeated], "person": people[repeated]})
    rows["filing"] = (
        faces.iloc[repeated].groupby(["identity", *labels], dropna=False, observed=True).ngroup().to_numpy()
    )
    own = np.bincount(people + 1)[rows["person"] + 1] - rows.groupby(["photo", "person"])["row"].transform("size")
    supported = (own > 0) & (rows["person"] >= 0)
    eligible = rows[supported | ~supported.groupby(rows["photo"]).transform("any")]
    undisputed = eligible[eligible.groupby("photo")["filing"].transform("nunique") == 1]
    original[repeated] = -1
    original[undisputed["row"]] = undisputed.groupby("photo")["row"].transform("first")

    owners = rows.loc[rows["person"] >= 0, ["photo", "person"]].drop_duplicates()
    couples = owners.merge(owners, on="photo").query("person_x < person_y")
    return Copies(original, couples[["person_x", "person_y"]].to_numpy())


def note_copies(notes: Notes, faces: pd.DataFrame, photos: np.ndarray, copies: Copies) -> None:
    """Add each face that does not count to the notes, beside the first other file with its photo."""
    rows = np.flatnonzero(~copies.counted)
    if not len(rows):
        return
    shared = pd.Series(np.arange(len(photos)))[np.isin(photos, photos[rows])]
    ends = shared.groupby(photos[shared]).agg(["first", "last"]).loc[photos[rows]]
    paths = faces["path"].to_numpy(object)
    names = paths[rows] + " = " + paths[np.where(ends["first"] == rows, ends["last"], ends["first"])]
    notes.add("copies of a photo, counted once", names[copies.original[rows] >= 0])
    notes.add("copies of a photo under another person or label, left out", names[copies.original[rows] < 0])


def repeated_pairs(a: np.ndarray, b: np.ndarray, within: np.ndarray | None = None) -> np.ndarray:
    """Return whether each pair of codes has occurred before, in either order and under the same code of `within`."""
    count = int(max(a.max(initial=0), b.max(initial=0))) + 2  # The codes begin at -1.
    keys = pair_keys(a, b, count)
    if within is not None:
        keys += within * np.int64(count) ** 2
    ordered = np.sort(keys)  # much quicker than hashing, and nearly always enough
    return pd.Series(keys).duplicated().to_numpy() if (ordered[1:] == ordered[:-1]).any() else np.zeros(len(a), bool)


def pairs_to_leave_out(pairs: pd.DataFrame, faces: pd.DataFrame, copies: Copies) -> dict[str, np.ndarray]:
    """Return a mask of the pairs to leave out for each reason. Each pair has one reason at most."""
    a, b = (copies.original.astype(np.int32)[pairs[side].to_numpy()] for side in "ab")
    disputed = (a < 0) | (b < 0)
    if len(copies.couples):
        people = person_codes(faces)
        keys = pair_keys(people[pairs["a"]], people[pairs["b"]], len(faces))
        disputed |= np.isin(keys, pair_keys(copies.couples[:, 0], copies.couples[:, 1], len(faces)))
    return {
        "pairs that rest on a photo filed under two people": disputed,
        "pairs of a photo with itself": (a == b) & ~disputed,
        "repeated pairs": repeated_pairs(a, b) & (a != b) & ~disputed,
    }
