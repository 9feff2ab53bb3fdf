"""Putting a command's study into its output folder, without harm to what is there."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from os import close
from pathlib import Path

import click

from faceaudit.config import Study
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.plan.folder import MARKER, claim, lock, mark_incomplete


@contextmanager
def written(text: str, study: Study, file: Path) -> Iterator[int | None]:
    """Write a study file, and yield the descriptor that locks its folder. A command that is refused changes nothing."""
    claim(file.parent, [file.name])
    descriptor = lock(file.parent)
    try:
        earlier = file.read_bytes() if file.exists() else None
        if earlier != text.encode():
            if earlier is not None:
                _check_inputs(study)
                _spare_edits(file, earlier)
            mark_incomplete(file.parent)
            with atomic(file) as scratch:
                scratch.write_bytes(text.encode())
        file.with_name(MARKER).write_text(hashlib.sha256(text.encode()).hexdigest())
        yield descriptor
    finally:
        if descriptor is not None:
            close(descriptor)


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


def _check_inputs(study: Study) -> None:
    """Make the first jobs' checks now, since Snakemake deletes a job's earlier results before it starts."""
    from faceaudit.data.faces import check_groups
    from faceaudit.data.labels import class_numbers
    from faceaudit.data.pairs import read_pairs
    from faceaudit.data.readers import read_dataset
    from faceaudit.data.scores import read_scores

    for scores in study.scores.values():
        read_scores(Path(scores.path), distance=scores.distance, by=scores.by)
    for task in (study.verification, study.classification):
        for name, by in task.datasets.items() if task else ():
            entry, source = study.datasets[name], f"data set '{name}'"
            faces = read_dataset(entry.reader, Path(entry.path or "")).faces
            check_groups(faces, by, source)
            if entry.pairs:
                read_pairs(Path(entry.pairs), faces)
            if study.classification:
                class_numbers(faces, study.classification.target, study.classification.classes, source)
