"""Normalise column names and labels for comparison, and quote them in messages."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches


def label_key(text: str) -> str:
    """Return the form in which labels and file names are compared: case-folded, no stray spaces, composed accents."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_name(text: str) -> str:
    """Return a normalised column name: ` Skin  Tone` becomes `skin tone`, and `Path A` becomes `path_a`.

    Leading underscores go, since they mark the internal columns of a face table.
    """
    name = " ".join(unicodedata.normalize("NFKC", text).lower().split()).lstrip("_# \ufeff")
    return re.sub(r"[ -]([ab])$", r"_\1", name)


def quoted(value: object) -> str:
    """Return a value from a user's file as it appears in a message: on one line, and not too long."""
    text = str(value)
    return repr(text if len(text) <= 80 else f"{text[:38]}...{text[-38:]}")


def no_such_column(name: str, columns: Iterable[str]) -> str:
    """Return the message for a missing column, with the nearest one that exists."""
    columns = list(columns)
    if near := get_close_matches(name, columns, n=1, cutoff=0.7):
        return f"there is no column {quoted(name)}; did you mean {quoted(near[0])}?"
    listed = ", ".join(map(quoted, columns[:12])) + (", ..." if len(columns) > 12 else "")
    return f"there is no column {quoted(name)}; " + (f"there is only {listed}" if columns else "add it")
