"""Read a study's groupings, such as `gender+age:18,30,50`. Imports no pandas, so that planning stays quick."""

from collections.abc import Iterable
from math import isfinite
from typing import Annotated

from pydantic import AfterValidator

from faceaudit.data.formats.names import column_name

Column = Annotated[str, AfterValidator(column_name)]


def checked_grouping(text: str) -> str:
    """Return a grouping with its columns' names normalised."""
    return "+".join(column_name(part) for part in text.split("+"))


def without_edges(grouping: str) -> str:
    """Return a grouping as the tables name it: `gender+age`."""
    return "+".join(_split(part)[0] for part in grouping.split("+"))


def edges_of(by: Iterable[str]) -> dict[str, tuple[float, ...]]:
    """Return the edges of the bands of each column that has any."""
    found: dict[str, tuple[float, ...]] = {}
    for name, edges in (_split(part) for grouping in by for part in grouping.split("+")):
        if edges and found.setdefault(name, edges) != edges:
            raise ValueError(f"'{name}' is cut in two ways; one audit takes one")
    return found


def _split(part: str) -> tuple[str, tuple[float, ...]]:
    name, colon, listed = part.rpartition(":")
    try:
        edges = tuple(sorted({float(edge) for edge in listed.split(",")}))
    except ValueError:
        return part, ()
    return (name.strip(), edges) if colon and all(map(isfinite, edges)) else (part, ())
