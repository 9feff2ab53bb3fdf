"""Joining a data set's tables into the frames that the measures take."""

import logging
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from faceaudit import storage
from faceaudit.data.copies import find_copies, note_copies, unsound_pairs
from faceaudit.data.dataset import Notes
from faceaudit.data.labels import columns_of
from faceaudit.errors import Fault
from faceaudit.jobs.job import Job

logger = logging.getLogger(__name__)


class Frames:
    """One data set's faces and pairs, row for row as they are stored, and which of them count.

    Attributes:
        faces: Each face's identity, if any is known, and the attributes that the audit goes by.
        counted: Whether each face counts, as a photo does once.
        notes: What does not count, and why.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._table, self.notes = job, job.read("faces"), Notes()
        columns = columns_of(job.settings["by"])
        known = ["identity"] if self._table["identity"].notna().any() else []
        self.faces = self._table[list(dict.fromkeys([*columns, *known]))].astype("category")
        photos = job.read("crops")["photo"].fillna(-1).to_numpy(np.int64)
        labels = columns_of([*columns, *filter(None, [job.settings.get("target")])])
        self._copies = find_copies(self._table, photos, labels)
        self.counted = self._copies.counted
        note_copies(self.notes, self._table, photos, self._copies)

    def detected(self, model: int) -> pd.DataFrame:
        """Return the faces with `failed` and, where the detector looked, `several_faces`."""
        crops = self._job.read("crops", model)
        several = {"several_faces": crops["faces"] > 1} if crops["faces"].notna().any() else {}
        return self.faces.assign(failed=crops["status"] != "ok", **several)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The pairs, with each column of `faces` as `COLUMN_a` and `COLUMN_b`, and `for_rates` and `for_accuracy`.

        A data set's own list is its protocol, so accuracy keeps to it even where it repeats itself.
        """
        pairs, faces, paths = self._job.read("pairs"), self.faces, self._table["path"].to_numpy(object)
        published = storage.read_provenance(self._job.paths("pairs")[0]).get("pairs") == "published"
        sound = np.ones(len(pairs), bool)
        for reason, unsound in unsound_pairs(pairs, self._table, self._copies).items():
            sound &= ~unsound
            a, b = (paths[pairs[side].to_numpy()[unsound]] for side in "ab")
            self.notes.add(f"{reason}, left out{' of all but accuracy' * published}", a + " with " + b)
        sides = {f"{name}_{side}": faces[name].array.take(pairs[side].to_numpy()) for name in faces for side in "ab"}
        listed = ~pairs["drawn"].astype(bool) if published else sound
        return pairs[["genuine", "fold"]].assign(**sides, for_rates=sound, for_accuracy=listed)


def recorded_fault(job: Job, model: int) -> Fault | None:
    """Return what the job that ran a model found to be broken in its set-up."""
    fault = storage.read_provenance(job.paths("results")[model]).get("fault")
    return Fault(*fault) if fault else None


def write_measures(job: Job, tables: Mapping[str, pd.DataFrame], runs: Mapping[str, tuple[str, int | None]]) -> None:
    """Write result tables, whose `model` and `reference` columns hold keys of `runs`, each a model and its seed."""
    for note in tables["notes"].itertuples() if "notes" in tables else ():
        logger.warning("%s: %s (%s); see tables/notes.csv", job.settings["dataset"], note.what, f"{note.count:,}")
    names, seeds = ({key: run[part] for key, run in runs.items()} for part in (0, 1))
    for kind, table in tables.items():
        renamed = {column: table[column].map(names) for column in ("model", "reference") if column in table}
        seed = {"seed": table["model"].map(seeds).astype("Int64")} if "model" in table else {}
        job.write(kind, table.assign(**renamed, **seed, dataset=job.settings["dataset"]))
