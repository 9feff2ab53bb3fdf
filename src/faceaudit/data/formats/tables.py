"""Read tables from delimited text, workbooks and Parquet, with every cell as text."""

import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from faceaudit.data.formats.delimited import Block, read_delimited
from faceaudit.data.formats.header import SEARCHED_ROWS, Required, find_header
from faceaudit.data.formats.limits import MAX_FACES
from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.text import TEXT, reading, too_many_rows
from faceaudit.errors import UserError

WORKBOOKS = (".xlsx", ".xlsm")
OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")
PARQUET = (".parquet", ".pq")


def read_table(
    path: Path, required: Required = (), *, wanted: Callable[[str], bool] | None = None, limit: int = MAX_FACES
) -> pd.DataFrame:
    """Read a table from CSV or TSV (UTF-8; commas, semicolons, tabs or bars), Parquet or an Excel workbook.

    Args:
        required: Columns that must be there. They also tell the header from a title, and the sheet from others.
        wanted: Says by name whether to keep a column. By default all are kept.
        limit: The most rows to accept.

    Returns:
        Stripped text, null where a cell is empty, under names normalised by `column_name`. Empty rows and
        columns without a name are left out. The index holds the number of each row in the file, from 1.
    """
    return pd.concat(read_blocks(path, required, wanted=wanted, limit=limit))


def read_blocks(
    path: Path, required: Required = (), *, wanted: Callable[[str], bool] | None = None, limit: int = MAX_FACES
) -> Iterator[pd.DataFrame]:
    """Yield the result of `read_table` in blocks, for a caller that holds a long table in a more compact form."""
    suffix = path.suffix.lower()
    if suffix in OTHER_WORKBOOKS:
        raise UserError(f"{path}: {suffix} workbooks cannot be read; save it as .xlsx or as 'CSV UTF-8'")
    source = _workbook if suffix in WORKBOOKS else _parquet if suffix in PARQUET else read_delimited
    rows = 0
    with reading(path):
        for columns, numbers in source(path, required, limit):
            block = as_frame({name: cells for name, cells in columns.items() if not wanted or wanted(name)}, numbers)
            rows += len(block)
            if rows > limit:
                raise too_many_rows(path, limit)
            yield block
    if not rows:
        raise UserError(f"{path} has no rows below its header")


def as_frame(columns: dict[str, pa.Array], numbers: np.ndarray) -> pd.DataFrame:
    """Return a block's stripped text, without its empty rows."""
    columns = {name: _stripped(cells) for name, cells in columns.items()}
    frame = pd.DataFrame({name: pd.array(cells, dtype=TEXT) for name, cells in columns.items()}, index=numbers)
    return frame.dropna(how="all") if all(cells.null_count for cells in columns.values()) else frame


def is_text(path: Path) -> bool:
    """Return whether a file is read as text, which is so unless its suffix is a workbook's or Parquet's."""
    return path.suffix.lower() not in (*WORKBOOKS, *OTHER_WORKBOOKS, *PARQUET)


def _stripped(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def _parquet(path: Path, required: Required, limit: int) -> Iterator[Block]:
    with path.open("rb") as stream:
        try:
            file = pyarrow.parquet.ParquetFile(stream)
            if file.metadata.num_rows > limit:
                raise too_many_rows(path, limit)
            fields = [field.name for field in file.schema_arrow if _is_attribute(field)]
            positions = find_header([fields], required).columns(path, required)
            start = 1
            for batch in file.iter_batches(1 << 18, columns=fields):
                columns = {name: _as_text(batch.column(position)) for name, position in positions.items()}
                yield columns, np.arange(start, start + len(batch))
                start += len(batch)
        except (pa.ArrowException, OSError):
            raise UserError(f"{path} is not a Parquet file, or is damaged or cut short; save it again") from None


def _is_attribute(field: pa.Field) -> bool:
    return not (pa.types.is_nested(field.type) or field.name.startswith("__index_level_"))


def _as_text(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as a column of encoded images
        return pa.nulls(len(cells), pa.large_string())


def _workbook(path: Path, required: Required, limit: int) -> Iterator[Block]:
    sheets = _sheets(path)
    headers = {title: find_header(rows[:SEARCHED_ROWS], required) for title, rows in sheets.items()}
    title = max(headers, key=lambda title: (headers[title].found, any(headers[title].names)))
    header = headers[title]
    positions = header.columns(path, required)
    if others := [other for other in headers if other != title and 0 < header.found == headers[other].found]:
        raise UserError(f"{path}: sheets {quoted(title)} and {quoted(others[0])} both hold such a table; keep one")
    rows = sheets[title][header.row :]
    columns = {
        name: pa.array([row[position] if position < len(row) else "" for row in rows], pa.large_string())
        for name, position in positions.items()
    }
    yield columns, np.arange(len(rows)) + header.row + 1


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    import openpyxl

    sheets = {}
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs declare a smaller sheet than they write.
                sheets[sheet.title] = [[_displayed_text(cell) for cell in row] for row in sheet.iter_rows()]
        except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
            raise UserError(f"{path} is not an Excel workbook, or is damaged or cut short; save it again") from None
    return sheets or {"": []}


def _displayed_text(cell: Any) -> str:
    """Return a cell as the spreadsheet shows it, with the leading zeros of a format such as 000."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float) and float(value).is_integer():
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    return str(value)
