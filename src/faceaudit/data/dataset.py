"""Define `Dataset`, which every reader returns, and read its images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pandas as pd

from faceaudit.data.formats import binfile, recordio
from faceaudit.errors import UserError

POINTS = [f"{axis}{point}" for point in range(1, 6) for axis in "xy"]
LANDMARKS = [f"_{name}" for name in POINTS]


class Notes:
    """Counts and examples of what a reader found unknown, malformed, conflicting or repeated."""

    def __init__(self) -> None:
        self._found: dict[str, list[object]] = {}

    def add(self, what: str, cases: Iterable[object]) -> None:
        """Record `cases` under the description `what`. An empty list makes no note."""
        self._found.setdefault(what, []).extend(cases.tolist() if isinstance(cases, pd.Series | pd.Index) else cases)

    def table(self) -> pd.DataFrame:
        """Return one row per note: `what`, `count` and up to five `examples`."""
        rows = [
            (what, len(cases), ", ".join(map(str, list(dict.fromkeys(cases))[:5])))
            for what, cases in self._found.items()
            if cases
        ]
        return pd.DataFrame(rows, columns=["what", "count", "examples"]).astype(
            {"what": "string", "count": "int64", "examples": "string"}
        )


@dataclass
class Dataset:
    """Faces with their labels, and the pairs to compare.

    Attributes:
        faces: One row per image. `path` is its unique key: a POSIX path, absolute or relative to `root`.
            `identity` is text, null if unknown. Columns that start with an underscore are internal: the
            `LANDMARKS`, NaN where unknown; `_file`, `_offset` and `_length` for an image inside a container;
            `_published` where the labels are a data set's own, whose conflicts `notes` counts. Every other
            column is a text attribute, null if unlabelled.
        pairs: `a` and `b` (rows of `faces`), `genuine` and optionally `fold`. None if the set has no list.
        aligned: Whether the images are finished crops.
        notes: `what`, `count`, `examples`.
    """

    faces: pd.DataFrame
    root: Path
    pairs: pd.DataFrame | None = None
    aligned: bool = False
    notes: pd.DataFrame = field(default_factory=lambda: Notes().table())


def encoded_images(faces: pd.DataFrame, root: Path) -> Callable[[int], bytes]:
    """Return a function from a row's position to its encoded image, which raises OSError if that is unreadable."""
    if "_file" not in faces:
        paths = faces["path"].tolist()
        return lambda row: (root / paths[row]).read_bytes()

    codes, names = pd.factorize(faces["_file"])
    files = [root / name for name in names]
    offsets, lengths = faces["_offset"].to_numpy(), faces["_length"].to_numpy()
    # A pickle has no random access, so it is loaded once, and `_offset` is a position in its list.
    unpickled = cache(binfile.read_bin)

    def image(row: int) -> bytes:
        file, offset = files[codes[row]], int(offsets[row])
        try:
            if file.suffix.lower() == ".rec":
                return recordio.read_record(file, offset, int(lengths[row])).image
            return unpickled(file).images[offset]
        except UserError as error:
            raise OSError(str(error)) from None

    return image
