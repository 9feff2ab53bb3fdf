"""Check that a study's inputs are there and can be read, and count its faces."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from faceaudit.data.dataset import Dataset, encoded_images
from faceaudit.data.images.pixels import decode
from faceaudit.data.synthetic import write_synthetic
from faceaudit.errors import UserError
from faceaudit.plan.plan import ON_FACES, Plan
from faceaudit.preflight.findings import Finding, failure
from faceaudit.steps.data import Faces, Groups

_SAMPLE = 20


class Size(NamedTuple):
    """How many faces and people a data set has."""

    faces: int
    people: int


def check_inputs(plan: Plan, sizes: dict[str, Size]) -> Iterator[Finding]:
    """Yield what is missing or unreadable, and a finding for each data set, whose size is added to `sizes`."""
    yield from (Finding("note", what, f"is left out. {how}") for what, how in plan.left_out.items())
    used = plan.used_stamps()
    for item in (item for item in plan.inputs.values() if item.file in used):
        if item.present and not os.access(item.location, os.R_OK):
            yield Finding("FAIL", item.what, f"{item.location} is not readable; change its permissions")
        elif not item.present and item.downloaded:
            yield Finding("note", item.what, "will be downloaded by the run, and is neither checked nor counted")
        elif not item.present:
            yield Finding("FAIL", item.what, f"not found. {item.instructions}")
    for name in dict(plan.stores()):
        if (given := plan.inputs.get(f"data-{name}")) is None or given.present:
            try:
                sizes[name], finding = _check_dataset(plan, name)
                yield finding
            except Exception as error:
                yield failure(f"data set '{name}'", error)


def _check_dataset(plan: Plan, name: str) -> tuple[Size, Finding]:
    step = Faces.of(plan, name)
    with TemporaryDirectory() as folder:
        if plan.datasets[name].reader == "synthetic":
            write_synthetic(Path(folder), **plan.datasets[name].options)
            step = step.model_copy(update={"path": f"{folder}/faces.csv"})
        dataset = step.read()
        opened, tried = (0, 0) if "in_place_of_images" in step.options else _open_some(dataset)
    for task in (task for task, audited in plan.audited_sets(*ON_FACES) if audited == name):
        Groups.of(plan, task, name).count(dataset.faces)
    size = Size(len(dataset.faces), dataset.faces["identity"].nunique())
    text = f"{size.faces:,} faces{f' of {size.people:,} people' * bool(size.people)}; {opened} of {tried} tried open"
    return size, Finding("ok" if opened == tried else "note", f"data set '{name}'", text)


def _open_some(dataset: Dataset) -> tuple[int, int]:
    """Return how many of an even sample of the images can be decoded, and the sample's size."""
    faces = dataset.faces.iloc[np.unique(np.linspace(0, len(dataset.faces) - 1, _SAMPLE).astype(int))]
    image, opened = encoded_images(faces, dataset.root), 0
    for row in range(len(faces)):
        with suppress(OSError):
            opened += bool(decode(image(row)).size)
    if 2 * opened < len(faces):
        raise UserError(f"only {opened} of {len(faces)} images tried under {dataset.root} open; unpack them again")
    return opened, len(faces)
