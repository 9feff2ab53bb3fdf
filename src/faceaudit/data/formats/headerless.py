"""Read lists that have no header, and whose number of columns tells what they hold."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from faceaudit.data.formats.delimited import read_rows
from faceaudit.data.formats.header import DELIMITERS, SEARCHED_ROWS, Required, find_header, split_lines
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.tables import as_frame, is_text
from faceaudit.data.formats.text import check_text, read_fields, read_lines, reading


def read_headerless(path: Path, forms: Sequence[Sequence[str]], last: str, header: Required) -> pd.DataFrame | None:
    """Return a list as `read_table` would with the header of one of the `forms`, or None if the file is no such list.

    Args:
        forms: The names of the columns, for each number of them. Spaces may separate them too.
        last: A pattern for the last cell of a row, which tells rows from titles.
        header: The names by which a table with a header is known.
    """
    if not is_text(path):
        return None
    lines, names = read_lines(path, SEARCHED_ROWS), {len(form): form for form in forms}
    split = {delimiter: split_lines(lines, delimiter) for delimiter in DELIMITERS}
    if any(find_header(rows, header).found for rows in split.values()):
        return None
    for delimiter, rows in {**split, "": [line.split() for line in lines]}.items():
        if found := _first_row(rows, names, last):
            check_text(path, MAX_PAIRS)
            start, first = found
            form = names[_width(first)]
            if not delimiter:
                return read_fields(path, form, skip=start, cure="correct or remove the row")
            with reading(path):
                return pd.concat(as_frame(*block) for block in read_rows(path, delimiter, start, form, first))
    return None


def _first_row(rows: list[list[str]], forms: Mapping[int, object], last: str) -> tuple[int, list[str]] | None:
    """Return where a list begins, and its first whole row; None if most lines fit no form, or follow a header."""
    widths = {place: width for place, row in enumerate(rows) if (width := _width(row)) and not row[0].startswith("#")}
    ending = [place for place, width in widths.items() if re.fullmatch(last, rows[place][width - 1].strip(), re.I)]
    fitting = [place for place in ending if widths[place] in forms]
    if 2 * len(fitting) <= len(widths):
        return None
    full, above = widths[fitting[0]], [place for place in widths if place < fitting[0]]
    if any(widths[place] == full for place in above):
        return None
    # A first row that lacks its last cell, or has one too many, is no title.
    damaged = [place for place in above if widths[place] == full - 1 or (widths[place] > full and place in ending)]
    return [*damaged, fitting[0]][0], rows[fitting[0]]


def _width(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, start=1) if cell.strip()), default=0)
