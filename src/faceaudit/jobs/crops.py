"""Align a data set's faces into a crop store."""

import logging
from pathlib import Path

from faceaudit import storage
from faceaudit.data.fetch.sources import local
from faceaudit.data.images.crops import write_crops
from faceaudit.errors import UserError
from faceaudit.jobs.job import Job

logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    facts, settings = storage.read_provenance(job.paths("faces")[0]), job.settings
    root = Path(local(facts["root"]))
    crops = write_crops(
        job.read("faces"),
        root,
        job.output("store"),
        crop=settings["crop"],
        size=settings["size"],
        resize=settings["resize"],
        aligned=facts["aligned"],
        detector=lambda: Path(settings["detector"]),
        threads=job.context["threads"],
    )
    failed = int((crops["status"] != "ok").sum())
    if failed == len(crops):
        raise UserError(
            f"No image under {root} gives a face (the first: {crops['reason'].iloc[0]}). "
            "If they are finished crops, use --aligned."
        )
    if failed:
        logger.warning(
            "%d of %d images are unreadable or show no face; tables/failures.csv lists them", failed, len(crops)
        )
    job.write("crops", crops)
