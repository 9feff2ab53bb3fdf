"""Look after the output folder: whose files it holds, which run holds it, and whether its audit is whole."""

import fcntl
import json
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.steps.networks import EARLIER

MARKER = ".faceaudit"
"""The file that marks an output folder as ours, and that a run locks."""
INCOMPLETE = "INCOMPLETE.txt"
LOCKED = "FACEAUDIT_LOCKED"
"""The environment variable with which a command tells Snakemake that it holds the lock for it."""
QUIET = "FACEAUDIT_QUIET"
"""The one with which it tells Snakemake that it will print the findings itself."""

_WRITTEN = ("report.html", "summary.json", "figures", "tables", "models", "model_cards", "work", "logs")
_LEDGER = ".faceaudit-results"
_FROM_PIXELS = (
    "crops",
    "embeddings",
    "scores",
    "predictions",
    "estimates",
    "importance",
    "attributions",
    "quality",
    "corrupted",
)
_FROM_LABELS = ("faces", "pairs", "notes", "split", "measures")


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
        (folder / _LEDGER).write_text("[]")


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


class Ledger:
    """The results outside `work/` that faceaudit wrote, which alone it may replace or remove."""

    def __init__(self, folder: Path, results: Iterable[Path]) -> None:
        """Stop if one of a run's `results` is somebody else's file. A folder without a ledger holds none such."""
        self.folder, self.file = folder, folder / _LEDGER
        self.wanted = {str(file.relative_to(folder)) for file in results}
        listed = self.file if self.file.exists() else folder / "work/products.json"  # 0.2.0's list of some of them
        self.names = set(json.loads(listed.read_bytes()) if listed.exists() else ())
        self.names |= set() if self.file.exists() else self.wanted
        if taken := sorted(name for name in self.wanted - self.names if (folder / name).exists()):
            raise UserError(f"{folder} holds '{taken[0]}', which faceaudit did not write; move it away")

    def save(self, *, planned: bool) -> None:
        """List the results that exist, and while a run is under way also the `planned` ones."""
        self.names |= self.wanted
        with atomic(self.file) as scratch:
            scratch.write_text(
                json.dumps(sorted(name for name in self.names if planned or (self.folder / name).exists()))
            )

    def remove_leftovers(self) -> None:
        """Delete the tables and figures that an earlier study made, and that this one does not."""
        for name in self.names - self.wanted:
            if Path(name).parent.name in ("tables", "figures"):
                (self.folder / name).unlink(missing_ok=True)


def remove_personal_data(work: Path, wanted: Collection[Path]) -> None:
    """Delete what an earlier study made from faces, and this one does not want.

    Trained models keep their saved progress, and the face tables that tell whether they are still current.
    """
    kinds = _FROM_PIXELS if any(work.glob("curves/**/*.parquet")) else (*_FROM_PIXELS, *_FROM_LABELS)
    for file in (file for kind in kinds for file in (work / kind).rglob("*")):
        if file.suffix in (".parquet", ".npy") and file not in wanted:
            file.unlink()
    for folder in work.glob("state/*/"):
        if not any(folder.rglob("*.pt")) and not (folder / EARLIER).exists():
            shutil.rmtree(folder)
