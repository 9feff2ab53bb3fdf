"""Read pair lists that have no header: LFW's and RFW's, CALFW's and CPLFW's, and lines of `a b 1`."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.formats import cells
from faceaudit.data.formats.headerless import read_headerless
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.text import TEXT, check_text, read_lines
from faceaudit.errors import UserError

FOLDS = 10
PAIR_COLUMNS = ("path_a", "path_b", "genuine")
_HEADER = re.compile(r"(?:([0-9]{1,9})[\s,;]+)?([0-9]{1,9})[\s,;]*")
_NAME, _NUMBER, _GAP = r"([^\s,;](?:[^\t,;]{0,200}?[^\s,;])??)", r"([0-9]{1,9})", r"[\s,;]+"
_GENUINE = re.compile(_GAP.join([_NAME, _NUMBER, _NUMBER]) + r"[\s,;]*")
_IMPOSTOR = re.compile(_GAP.join([_NAME, _NUMBER, _NAME, _NUMBER]) + r"[\s,;]*")
_KAGGLE_HEADER = "name,imagenum1,imagenum2"


def is_lfw_list(path: Path) -> bool:
    """Return whether a text file is a list in LFW's format rather than a table with a header."""
    lines = [line.strip() for line in read_lines(path, 50) if line.strip()]
    if not lines or any(re.search(r"path[ _-]a", line, re.IGNORECASE) for line in lines):
        return False
    return bool(_HEADER.fullmatch(lines[0]) or any(map(_parse_pair, lines[:3])))


def read_lfw_list(path: Path) -> pd.DataFrame:
    """Read lines of `name n1 n2` (genuine) and `name1 n1 name2 n2` (impostor).

    A first line `10 300` announces ten folds of 300 pairs of each kind. Without it, as in RFW, ten equal runs of
    genuine then impostor pairs are folds.

    Returns:
        `path_a` and `path_b` (such as Ann_Lee/Ann_Lee_0001.jpg), `genuine` and, if the list has folds, `fold`.
        The index holds line numbers.
    """
    check_text(path, MAX_PAIRS)
    lines = {number: line.strip() for number, line in enumerate(read_lines(path), start=1) if line.strip()}
    header = None
    if lines:
        number, line = next(iter(lines.items()))
        if (header := _HEADER.fullmatch(line)) or line.startswith(_KAGGLE_HEADER):
            del lines[number]
    rows = []
    for number, line in lines.items():
        if (row := _parse_pair(line)) is None:
            raise UserError(f"{path}, row {number}: {quoted(line)} is neither 'name n1 n2' nor 'name1 n1 name2 n2'")
        rows.append(row)
    if not rows:
        raise UserError(f"{path} lists no pairs")
    pairs = pd.DataFrame(rows, columns=list(PAIR_COLUMNS), index=list(lines))
    pairs = pairs.astype({"path_a": TEXT, "path_b": TEXT})
    folds = _folds_by_runs(pairs["genuine"].to_numpy())
    if header:
        folds = int(header[1] or 1)
        if len(pairs) != (announced := folds * 2 * int(header[2])):
            raise UserError(
                f"{path}: the first line announces {announced:,} pairs but {len(pairs):,} follow; "
                "get the whole file, or remove that line"
            )
    if folds > 1:
        pairs["fold"] = equal_folds(len(pairs), folds)
    return pairs


def read_plain_list(path: Path) -> pd.DataFrame | None:
    """Read lines of `image_a image_b genuine`, or two lines of `image label` for each pair, as `read_lfw_list` does.

    Returns None for any other file.
    """
    label = "|".join([r"[0-9][0-9.e+]*", *cells.PAIR_KINDS])
    listed = read_headerless(path, [("image", "label"), PAIR_COLUMNS], label, PAIR_COLUMNS[:2])
    if listed is None:
        return None
    if "image" in listed:
        return _from_two_lines(listed, path)
    return listed.assign(genuine=cells.genuine_flags(listed["genuine"], path))


def _from_two_lines(lines: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return pairs whose label is 0 for impostors, and otherwise 1 (CPLFW) or the number of the fold (CALFW).

    Both lists hold all genuine pairs and then all impostors, and each fold takes an equal run of either kind.
    """
    labels, first = cells.whole_numbers(lines["label"], path), lines[::2]
    alone = np.append(labels[1::2], [-1] * (len(lines) % 2)) != labels[::2]
    cells.refuse(first["image"], alone, path, "needs its partner on the next line, with the same label")
    labels, genuine = labels[::2], labels[::2] > 0
    pairs = pd.DataFrame({"path_a": first["image"], "path_b": lines["image"].array[1::2], "genuine": genuine})
    half = len(pairs) // 2
    if labels.max() > 1 or (len(pairs) % (2 * FOLDS) == 0 and genuine[:half].all() and not genuine[half:].any()):
        named, folds = np.unique(labels[genuine], return_inverse=True)
        pairs["fold"] = np.int32(0)
        pairs.loc[genuine, "fold"] = folds.astype(np.int32) if len(named) > 1 else equal_folds(len(folds))
        pairs.loc[~genuine, "fold"] = equal_folds(int(np.sum(~genuine)), len(named) if len(named) > 1 else FOLDS)
    return pairs


def with_listed_images(paths: Iterable[str], listed: pd.DataFrame) -> list[str]:
    """Return `paths` and the images of `listed` that are not among them under any extension, sorted."""
    named = [*listed["path_a"].tolist(), *listed["path_b"].tolist(), *paths]
    return sorted({path.rpartition(".")[0]: path for path in named}.values())


def equal_folds(pairs: int, folds: int = FOLDS) -> np.ndarray:
    """Return the fold of each pair, where folds are consecutive and as equal as possible."""
    return (np.arange(pairs) * folds // pairs).astype(np.int32)


def _parse_pair(line: str) -> tuple[str, str, bool] | None:
    if len(line) > 500:
        return None
    if match := _IMPOSTOR.fullmatch(line):
        return _image_path(match[1], match[2]), _image_path(match[3], match[4]), False
    if match := _GENUINE.fullmatch(line):
        return _image_path(match[1], match[2]), _image_path(match[1], match[3]), True
    return None


def _image_path(name: str, number: str) -> str:
    return f"{name}/{name}_{int(number):04d}.jpg"


def _folds_by_runs(genuine: np.ndarray) -> int:
    starts = np.flatnonzero(genuine[1:] & ~genuine[:-1]) + 1
    size, rest = divmod(len(genuine), FOLDS)
    return FOLDS if not rest and np.array_equal(starts, size * np.arange(1, FOLDS)) else 1
