"""The output folder: whose it is, which run holds it, and whether its audit is whole."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

from faceaudit.errors import UserError

MARKER = ".faceaudit"
"""The file that marks an output folder as ours, and that a run locks."""
INCOMPLETE = "INCOMPLETE.txt"
LOCKED = "FACEAUDIT_LOCKED"
"""The environment variable with which a command tells Snakemake that it holds the lock for it."""

_WRITTEN = ("report.html", "figures", "tables", "models", "model_cards", "work", "logs")


def claim(folder: Path, also: Iterable[str] = ()) -> None:
    """Mark an output folder as ours, unless somebody else's files have any of the names that we write."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; choose a folder for the results")
    if not (folder / MARKER).exists():
        if taken := [name for name in (*also, *_WRITTEN) if (folder / name).exists()]:
            raise UserError(
                f"{folder} already holds '{taken[0]}', which faceaudit did not write; choose another folder"
            )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARKER).touch()


def lock(folder: Path) -> int | None:
    """Lock a claimed folder, and return the descriptor that holds it, or None on a file system without locks.

    Unlike Snakemake's lock, this one goes with a killed run.
    """
    descriptor = os.open(folder / MARKER, os.O_RDWR)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise UserError(f"another run is writing to {folder.resolve()}; wait for it") from None
        return None
    return descriptor


def mark_incomplete(folder: Path) -> None:
    """Say in the folder that its files may belong to different runs."""
    (folder / INCOMPLETE).write_text(
        "This folder holds no whole audit: a run is under way, or did not finish.\n"
        "Its tables and figures may come from earlier settings. Run the same command again to complete it.\n"
    )


def mark_complete(folder: Path) -> None:
    """Take back what `mark_incomplete` said."""
    (folder / INCOMPLETE).unlink(missing_ok=True)
