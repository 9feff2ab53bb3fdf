"""Find a table's header among the titles, notes and empty rows that people put above it."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from faceaudit.data.formats.limits import MAX_COLUMNS
from faceaudit.data.formats.names import column_name, no_such_column, quoted
from faceaudit.errors import UserError

SEARCHED_ROWS = 50
DELIMITERS = "\t;|,"

Required = Sequence[str | tuple[str, ...]]
"""The columns that a table must have. Of a tuple of names, any one will do."""

csv.field_size_limit(1 << 23)  # FHIBE's outlines exceed the default of 128 KB.


@dataclass(frozen=True)
class Header:
    """A row of column names.

    Attributes:
        row: Its number, from 1.
        names: Normalised names, empty for a column without one.
        found: How many of the required names it has.
    """

    row: int
    names: list[str]
    found: int

    def columns(self, path: Path, required: Required) -> dict[str, int]:
        """Return the position of each named column, after checking that the required ones are there, once."""
        named = [name for name in self.names if name]
        if not named:
            raise UserError(f"{path} is empty")
        if len(self.names) > MAX_COLUMNS:
            raise UserError(f"{path} has {len(self.names):,} columns; the limit is {MAX_COLUMNS:,}")
        choices = _choices(required)
        for choice in choices:
            if set(choice).isdisjoint(named):
                others = [other for other in named if other not in required]
                needs = ", ".join(" or ".join(names) for names in choices)
                raise UserError(f"{path}: {no_such_column(choice[0], others)} (the header needs {needs})")
        name, count = Counter(named).most_common(1)[0]
        if count > 1:
            raise UserError(f"{path}, row {self.row}: {count} columns are called {quoted(name)}; rename or remove one")
        return {name: position for position, name in enumerate(self.names) if name}


def find_header(rows: Sequence[Sequence[str]], required: Required) -> Header:
    """Return the row with most of the required names; among equals, the first of the widest."""
    headers, choices = [], _choices(required)
    for number, row in enumerate(rows, start=1):
        names = [column_name(cell) for cell in row]
        headers.append(Header(number, names, sum(not set(choice).isdisjoint(names) for choice in choices)))
    return max(headers, key=lambda header: (header.found, _extent(header.names)), default=Header(1, [], 0))


def find_delimiter(lines: Sequence[str], required: Required) -> str:
    """Return the delimiter that reveals the required names; among equals, the rarest one that splits most lines."""

    def merit(delimiter: str) -> tuple[int, bool]:
        rows = split_lines(lines, delimiter)
        splits_most = 2 * sum(len(row) > 1 for row in rows) > sum(map(bool, rows))
        return find_header(rows, required).found, splits_most

    return max(DELIMITERS, key=merit)


def split_lines(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Return the cells of each line."""
    return [next(csv.reader([line.strip("\r\n")], delimiter=delimiter, skipinitialspace=True), []) for line in lines]


def _choices(required: Required) -> list[tuple[str, ...]]:
    return [(names,) if isinstance(names, str) else names for names in required]


def _extent(names: Sequence[str]) -> int:
    return max((position for position, name in enumerate(names, start=1) if name), default=0)
