"""Fetch an open source into the cache that all studies share."""

import json

from faceaudit.data.fetch.downloads import download
from faceaudit.jobs.job import Job


def run(job: Job) -> None:
    source = job.settings["source"]
    download(source, mirror=job.context["mirrors"].get(source))
    job.output("stamp").write_text(json.dumps(job.settings))
