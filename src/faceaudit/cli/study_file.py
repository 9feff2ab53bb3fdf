"""Put a command's study into its output folder, without harm to what is there."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from os import close
from pathlib import Path

import click

from faceaudit.config import Study
from faceaudit.driver.folder import INCOMPLETE, MARKER, claim, lock, mark_complete, mark_incomplete
from faceaudit.driver.guards import check_columns
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.plan.plan import Plan


@contextmanager
def written(text: str, study: Study, file: Path) -> Iterator[int | None]:
    """Write a study file, and yield the descriptor that locks its folder. A command that is refused changes nothing."""
    folder, report = file.parent, file.with_name("report.html")
    claim(folder, [file.name])
    with ExitStack() as leaving:
        if (descriptor := lock(folder)) is not None:
            leaving.callback(close, descriptor)
        earlier = file.read_bytes() if file.exists() else None
        if earlier is not None and earlier != text.encode():
            plan = Plan(study.model_copy(update={"output": str(folder)}))
            check_columns(plan, plan.audited_sets())
            _spare_edits(file, earlier)
        whole = report.exists() and not (folder / INCOMPLETE).exists()
        if earlier != text.encode():
            mark_incomplete(folder)
        _write(file, text.encode())
        try:
            yield descriptor
        finally:  # A run that has started has deleted the report, and one that has succeeded has marked the folder.
            if earlier and whole and report.exists() and (folder / INCOMPLETE).exists():
                _write(file, earlier)
                mark_complete(folder)


def _write(file: Path, content: bytes) -> None:
    with atomic(file) as scratch:
        scratch.write_bytes(content)
    file.with_name(MARKER).write_text(hashlib.sha256(content).hexdigest())


def _spare_edits(file: Path, earlier: bytes) -> None:
    """Refuse to replace a study that was edited since a command wrote it, and set one of unknown origin aside."""
    digest = file.with_name(MARKER).read_text()
    if not digest:
        aside = next(path for number in count(1) if not (path := file.with_suffix(f".{number}.yaml")).exists())
        file.rename(aside)
        click.echo(f"The earlier study is kept as {aside}", err=True)
    elif digest != hashlib.sha256(earlier).hexdigest():
        raise UserError(
            f"{file} has been edited, and this command would replace it; run it with `faceaudit run {file.parent}`, "
            "delete it, or choose another folder"
        )
