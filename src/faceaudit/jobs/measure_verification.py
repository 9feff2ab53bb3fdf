"""Measure every verification model on one data set."""

from faceaudit.jobs.frames import Frames, recorded_fault, write_measures
from faceaudit.jobs.job import Job
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.verification import audit_verification


def run(job: Job) -> None:
    frames, runs = Frames(job), {model: (model, seed) for model, seed in job.settings["models"]}
    tables = audit_verification(
        {model: frames.pairs.assign(**job.read("results", index)) for index, model in enumerate(runs)},
        job.settings["by"],
        Statistics(**job.settings["statistics"]),
        faces={model: frames.detected(index)[frames.counted] for index, model in enumerate(runs)},
        faults={model: recorded_fault(job, index) for index, model in enumerate(runs)},
    )
    write_measures(job, tables | {"notes": frames.notes.table()}, runs)
