"""Read the text files that hold labels and lists."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faceaudit.data.formats.names import quoted
from faceaudit.errors import UserError

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to read `path` into a UserError with a short message."""
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{path} does not exist") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')") from None
    except csv.Error as error:
        raise UserError(f"{path} is not a table: {error}") from None


def read_lines(path: Path, count: int | None = None) -> list[str]:
    """Return the lines of a text file, or its first `count`."""
    with reading(path), path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, count))
    refuse_web_page(path, "".join(lines[:10]))
    return lines


def refuse_web_page(path: Path, opening: str) -> None:
    """Refuse a file whose `opening` text is HTML."""
    if opening.lstrip()[:20].lower().startswith(("<!doctype html", "<html")):
        raise UserError(
            f"{path} is a web page, not data: probably a quota or sign-in page saved under the file's name; "
            "download it again"
        )


def read_fields(
    path: Path,
    columns: Sequence[str],
    *,
    delimiter: str | None = None,
    skip: int = 0,
    cure: str = "the file is damaged or cut short, so get it again",
) -> pd.DataFrame:
    """Read a list that has no header, as text indexed by row number. Lines that start with `# ` are comments.

    Args:
        columns: A name for each field.
        delimiter: By default, any run of spaces and tabs.
        skip: Lines to pass over at the top.
        cure: What to say of a row with too many or too few fields.
    """
    read_lines(path, 10)
    with reading(path):
        text = path.read_text(encoding="utf-8-sig")
    lines = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()[skip:])
    rows = np.flatnonzero(pc.and_not(pc.greater(pc.binary_length(lines), 0), pc.starts_with(lines, "# ")))
    lines = lines.take(rows)
    fields = pc.split_pattern(lines, delimiter) if delimiter else pc.utf8_split_whitespace(lines)
    if len(wrong := np.flatnonzero(np.asarray(pc.list_value_length(fields)) != len(columns))):
        raise UserError(
            f"{path}, row {rows[wrong[0]] + skip + 1}: expected {len(columns)} fields, "
            f"found {quoted(lines[wrong[0]])}; {cure}"
        )
    if not len(rows):
        raise UserError(f"{path} is empty; get it again")
    cells = {name: pd.array(pc.list_element(fields, position), dtype=TEXT) for position, name in enumerate(columns)}
    return pd.DataFrame(cells, index=rows + skip + 1)


def check_text(path: Path, limit: int) -> None:
    """Refuse a file that is not text, or has more than `limit` lines below its header, before any of it is parsed."""
    lines = 0
    with reading(path), path.open(encoding="utf-8-sig") as file:
        while block := file.read(1 << 18):
            lines += block.count("\n")
            if lines > limit + 1:
                raise too_many_rows(path, limit)


def too_many_rows(path: Path, limit: int) -> UserError:
    return UserError(f"{path} has more than {limit:,} rows, which is the limit; audit a sample of it")
