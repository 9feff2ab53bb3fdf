"""Define what a check reports."""

from typing import Literal, NamedTuple

from faceaudit.errors import UserError, shortage


class Finding(NamedTuple):
    """One line of a check. A `note` is something that could not be checked, or that need not stop a run."""

    status: Literal["ok", "note", "FAIL"]
    what: str
    text: str


def failure(what: str, error: Exception) -> Finding:
    """Return the finding for an error, in the words in which a job would have failed."""
    plain = str(error) if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
    return Finding("FAIL", what, shortage(error) or plain)
