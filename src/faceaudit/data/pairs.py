"""Read and check a list of pairs to compare, and assign the pairs to folds."""

import posixpath
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.copies import repeated_pairs
from faceaudit.data.dataset import Dataset
from faceaudit.data.formats import cells
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.names import label_key
from faceaudit.data.formats.pairlists import FOLDS, PAIR_COLUMNS, is_lfw_list, read_lfw_list, read_plain_list
from faceaudit.data.formats.paths import ends_alike, normalise_path
from faceaudit.data.formats.tables import is_text, read_table
from faceaudit.data.identities import components, person_codes
from faceaudit.errors import UserError

_MISSING, _AMBIGUOUS = -1, -2


def read_pairs(path: Path, faces: pd.DataFrame) -> pd.DataFrame:
    """Read a table with `path_a`, `path_b`, `genuine` and optionally `fold`, or a list without a header.

    A path may have more or fewer leading folders than the face table's, as long as it fits one face only.

    Returns:
        `a` and `b` (int32 rows of `faces`), `genuine` and, if the list has folds, `fold`.
    """
    if is_text(path) and is_lfw_list(path):
        listed, by_stem = read_lfw_list(path), True
    elif (plain := read_plain_list(path)) is not None:
        listed, by_stem = plain, False
    else:
        wanted = {*PAIR_COLUMNS, "fold"}.__contains__
        listed, by_stem = read_table(path, PAIR_COLUMNS, wanted=wanted, limit=MAX_PAIRS), False
        listed["genuine"] = cells.genuine_flags(listed["genuine"], path)
        if "fold" in listed:
            listed["fold"] = cells.folds(listed["fold"], path)
    pairs = pairs_as_rows(listed, faces, path, by_stem=by_stem)
    people = person_codes(faces)
    check_genuine_flags(listed["genuine"], people[pairs["a"]], people[pairs["b"]], path)
    itself = (pairs["a"] == pairs["b"]) & ~pairs["genuine"]
    cells.refuse(listed["path_a"], itself.to_numpy(), path, "is paired with itself as an impostor; correct the row")
    a, b, genuine = (pairs[name].to_numpy() for name in ("a", "b", "genuine"))
    if (repeated := repeated_pairs(a, b)).any():
        contrary = repeated & ~repeated_pairs(a, b, genuine)
        cells.refuse(listed["genuine"], contrary, path, "contradicts an earlier row with the same pair; keep one")
    require_both_kinds(genuine, str(path))
    return pairs


def pairs_as_rows(listed: pd.DataFrame, faces: pd.DataFrame, path: Path, *, by_stem: bool = False) -> pd.DataFrame:
    """Return the pairs with rows of `faces` in place of paths. With `by_stem`, folder and extension may differ."""
    codes, names = pd.factorize(pd.concat([listed["path_a"], listed["path_b"]]))
    rows = np.append(_rows_of(names.tolist(), faces["path"].tolist(), by_stem), np.int32(_MISSING))[codes]
    sides = dict(zip("ab", np.split(rows, 2), strict=True))
    for side, found in sides.items():
        column = listed[f"path_{side}"]
        cells.refuse(column, found == _MISSING, path, "is not among the faces; spell it as the face table does")
        cells.refuse(column, found == _AMBIGUOUS, path, "fits several faces; list the pairs in a CSV, with full paths")
    return pd.DataFrame({**sides, **{name: listed[name].to_numpy() for name in ("genuine", "fold") if name in listed}})


def _rows_of(names: list[str], paths: list[str], by_stem: bool) -> np.ndarray:
    def file_key(path: str) -> str:
        name = label_key(posixpath.basename(path))
        return posixpath.splitext(name)[0] if by_stem else name

    exact = {path: row for row, path in enumerate(paths)}
    rows = np.array([exact.get(normalise_path(name), _MISSING) for name in names], np.int32)
    if (rows == _MISSING).any():
        namesakes = defaultdict(list)
        for row, path in enumerate(paths):
            namesakes[file_key(path)].append(row)
        for position in np.flatnonzero(rows == _MISSING):
            name = normalise_path(names[position])
            fits = [row for row in namesakes[file_key(name)] if by_stem or ends_alike(name, paths[row])]
            rows[position] = fits[0] if len(fits) == 1 else _AMBIGUOUS if fits else _MISSING
    return rows


def check_genuine_flags(genuine: pd.Series, person_a: np.ndarray, person_b: np.ndarray, path: Path) -> None:
    """Refuse pairs whose `genuine` contradicts their identities, given as codes with -1 for unknown."""
    wrong = (person_a >= 0) & (person_b >= 0) & ((person_a == person_b) != genuine.to_numpy())
    cells.refuse(genuine, wrong, path, "contradicts the pair's identities; each person needs one identity of their own")


def require_both_kinds(genuine: np.ndarray, source: str) -> None:
    """Refuse a list that lacks genuine or impostor pairs, since error rates need both."""
    if not genuine.any():
        raise UserError(f"{source}: there are no genuine pairs; an audit needs two images of some people")
    if genuine.all():
        raise UserError(f"{source}: there are no impostor pairs; an audit needs pairs of different people too")


def people_in_pairs(pairs: pd.DataFrame, faces: pd.DataFrame) -> np.ndarray:
    """Return each face's person number: by identity, or where that is unknown, by the genuine pairs that link faces."""
    genuine = pairs[pairs["genuine"]]
    return components(len(faces), [person_codes(faces)], (genuine["a"].to_numpy(), genuine["b"].to_numpy()))


def with_folds(pairs: pd.DataFrame, faces: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return `pairs` with a `fold`: the list's own, else one of ten, assigned to people in a seeded order.

    All of a person's genuine pairs lie in one fold. An impostor pair goes to the fold of one of its two people.
    """
    if "fold" in pairs:
        return pairs
    people = people_in_pairs(pairs, faces)
    a, b = people[pairs["a"]], people[pairs["b"]]
    count = people.max() + 1
    has_genuine = np.bincount(a[pairs["genuine"]], minlength=count) > 0
    order = np.lexsort([np.random.default_rng(seed).permutation(count), ~has_genuine])
    rank = np.argsort(order).astype(np.int32)
    a, b = rank[a], rank[b]
    # Choosing by parity spreads impostor pairs evenly, whichever face is listed first.
    return pairs.assign(fold=np.where((a + b) % 2, np.maximum(a, b), np.minimum(a, b)) % FOLDS)


def keep_faces(dataset: Dataset, keep: np.ndarray) -> Dataset:
    """Return the faces for which `keep` is true, and the pairs that lose neither face, renumbered."""
    keep = np.asarray(keep, bool)
    pairs = dataset.pairs
    if pairs is not None:
        row = (np.cumsum(keep) - 1).astype(np.int32)
        pairs = pairs[keep[pairs["a"]] & keep[pairs["b"]]].reset_index(drop=True)
        pairs = pairs.assign(a=row[pairs["a"]], b=row[pairs["b"]])
    return replace(dataset, faces=dataset.faces[keep].reset_index(drop=True), pairs=pairs)
