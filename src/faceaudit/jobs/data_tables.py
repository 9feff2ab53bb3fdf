"""List the groups, the notes on labels, photos and pairs, and every image that gave no crop."""

import pandas as pd

from faceaudit import storage
from faceaudit.data.dataset import Notes
from faceaudit.jobs.job import Job
from faceaudit.jobs.tables import publish


def run(job: Job) -> None:
    publish(job, "groups", storage.read_all(job.paths("groups")).drop_duplicates())
    notes, failures = [storage.read_all(job.paths("notes"))], []
    for faces, crops in zip(job.paths("faces"), job.paths("crops"), strict=True):
        table, repairs = storage.read(crops).join(storage.read(faces, ["path"])).assign(dataset=faces.stem), Notes()
        failures.append(table[table["status"] != "ok"])
        for repair, paths in table[table["repair"].fillna("") != ""].groupby("repair")["path"]:
            repairs.add(repair, paths)
        notes.append(repairs.table().assign(dataset=faces.stem))
    publish(job, "notes", pd.concat(notes).drop_duplicates())
    if failures:
        publish(job, "failures", pd.concat(failures).drop_duplicates())
