"""Read CSV and other delimited text with Arrow."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from faceaudit.data.formats.header import SEARCHED_ROWS, Required, find_delimiter, find_header, split_lines
from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.text import check_text, read_lines
from faceaudit.errors import UserError

Block = tuple[dict[str, pa.Array], np.ndarray]
"""Some rows of a table: its text columns by name, and the number of each row in the file."""


def read_delimited(path: Path, required: Required, limit: int) -> Iterator[Block]:
    """Yield the rows below the header in blocks. A row with too many or too few cells is an error."""
    lines = read_lines(path, SEARCHED_ROWS)
    check_text(path, limit)
    delimiter = find_delimiter(lines, required)
    rows = split_lines(lines, delimiter)
    header = find_header(rows, required)
    header.columns(path, required)
    first = next((row for row in rows[header.row :] if any(map(str.strip, row))), [])
    if first or len(lines) == SEARCHED_ROWS:
        yield from read_rows(path, delimiter, header.row, header.names, first)


def read_rows(path: Path, delimiter: str, above: int, names: Sequence[str], first: list[str]) -> Iterator[Block]:
    """Yield the named columns of the rows below the first `above` lines, given the cells of the `first` such row."""
    positions = {name: position for position, name in enumerate(names) if name}
    # Either the header or the rows may end in a delimiter that the other lacks.
    width = len(names)
    if len(first) > max(positions.values()) and not any(map(str.strip, first[width:])):
        width = len(first)
    for batch, numbers in _batches(path, delimiter, above, width):
        for position, cells in enumerate(batch.columns):
            _refuse_open_quote(path, cells, numbers, delimiter, width)
            if position >= len(names) and len(filled := np.flatnonzero(pc.match_substring_regex(cells, r"\S"))):
                raise _ragged_error(path, numbers[filled[0]], width, len(names), delimiter)
        yield {name: _unquoted(batch.column(position)) for name, position in positions.items()}, numbers


def _batches(path: Path, delimiter: str, above: int, width: int) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yield the rows below the first `above` lines, with their numbers, without blank lines and comments."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def skip_if_blank(row: Any) -> str:
        if row.text.replace(delimiter, "").strip() and not (row.text.startswith("#") and row.actual_columns == 1):
            ragged.append(row)
            return "error"
        skipped.append(row.number)
        return "skip"

    names = [str(position) for position in range(width)]
    try:
        batches = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=above, block_size=1 << 23, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        start = above + 1
        for batch in batches:
            numbers = np.arange(start, start + len(batch) + len(skipped))
            numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
            start = numbers[-1] + 1 if len(batch) else start
            yield batch, numbers
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_error(path, ragged[0].number, ragged[0].actual_columns, width, delimiter) from None
        raise UserError(f"{path} is not a table: {quoted(error)}; look for a quotation mark left open") from None


def _ragged_error(path: Path, row: int, cells: int, width: int, delimiter: str) -> UserError:
    cure = f"put values that contain {delimiter!r} in quotes" if cells > width else "complete or remove the row"
    return UserError(f"{path}, row {row}: {cells} cells where the header has {width}; {cure}")


def _contains(cells: pa.Array, character: bytes) -> bool:
    """Return whether a character occurs anywhere in a column, much faster than by asking each cell."""
    characters = cells.buffers()[2]
    return characters is not None and character in characters.to_pybytes()


def _refuse_open_quote(path: Path, cells: pa.Array, numbers: np.ndarray, delimiter: str, width: int) -> None:
    """Refuse a quotation mark that is never closed, which makes the rows below it part of one cell."""
    if _contains(cells, b"\n"):
        whole_row = rf"\n([^\n]*{re.escape(delimiter)}){{{min(width - 1, 100)}}}"
        if len(found := pc.indices_nonzero(pc.match_substring_regex(cells, whole_row))):
            raise UserError(f"{path}, row {numbers[found[0].as_py()]}: a quotation mark is not closed; close it")


def _unquoted(cells: pa.Array) -> pa.Array:
    """Return the cells without the quotation marks that the parser keeps where a space follows the delimiter."""
    return pc.replace_substring_regex(cells, r'^ +"(.*)" *$', r"\1") if _contains(cells, b'"') else cells
