"""Write the tables of the grid of classifiers."""

from faceaudit.jobs.job import Job
from faceaudit.jobs.tables import publish
from faceaudit.papers.disparity import Tables
from faceaudit.storage import read_all


def run(job: Job) -> None:
    parts = {name: read_all(job.paths(name)) for name in job.inputs}
    tables = Tables(**parts, by=job.settings["by"], own=job.settings["own"])
    for name in job.outputs:
        publish(job, name, *tables.named(name))
