"""Read face tables, and data sets as they are distributed. Each reader is a module with a function `read`."""

from importlib import import_module
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceaudit.errors import UserError

if TYPE_CHECKING:
    from faceaudit.data.dataset import Dataset

READERS = dict(table=1, lfw=1, rfw=1, bupt=1, bfw=1, adience=1, cfd=1, fairface=1, utkface=1, celeba=1, fhibe=1)  # noqa: C408
"""Each reader's version. It goes up when the reader's table changes, which reruns all that was made from it."""


def read_dataset(reader: str, path: Path, **options: Any) -> "Dataset":
    """Read the face table at `path`, or the data set in that folder, with one of the `READERS` and its options."""
    if reader not in READERS:
        raise UserError(f"there is no reader '{reader}'; the readers are {', '.join(READERS)}")
    read = import_module(f"faceaudit.data.readers.{reader}").read
    known = list(signature(read).parameters)[1:]
    for option in options:
        if option not in known:
            raise UserError(f"the {reader} reader has no option '{option}'; it takes {', '.join(known) or 'none'}")
    if not path.exists():
        raise UserError(f"{path} does not exist")
    return read(path, **options)
