"""Align a data set's faces, once for each kind of crop, and measure the quality of the photos."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Self

from faceaudit.data.fetch.sources import cache_path, restore_cache_folder
from faceaudit.data.images.framing import Crop, Resize, Size
from faceaudit.errors import UserError
from faceaudit.plan.plan import Plan
from faceaudit.steps.base import Step

if TYPE_CHECKING:
    from faceaudit.steps.job import Job

logger = logging.getLogger(__name__)


class Crops(Step):
    """Align a data set's faces into a crop store."""

    crop: Crop
    size: Size
    resize: Resize
    detector: str | None = None

    @classmethod
    def of(cls, plan: Plan, dataset: str, crop: str) -> Self:
        detector = (plan.study.detector or str(cache_path("yunet"))) if plan.may_detect(dataset) else None
        return cls.model_validate(
            dict(zip(("crop", "size", "resize"), crop.split("_"), strict=True), detector=detector)
        )

    def run(self, job: Job) -> None:
        from faceaudit.data.images.crops import write_crops

        facts = job.facts_of("faces")
        root = Path(restore_cache_folder(facts["root"]))
        crops = write_crops(
            job.read("faces"),
            root,
            job.output("store"),
            crop=self.crop,
            size=self.size,
            resize=self.resize,
            aligned=facts["aligned"],
            detector=lambda: Path(self.detector or ""),
            threads=job.threads,
        )
        failed = int((crops["status"] != "ok").sum())
        if failed == len(crops):
            raise UserError(
                f"No image under {root} gives a face (the first: {crops['reason'].iloc[0]}). "
                "If they are finished crops, use --aligned."
            )
        if failed:
            logger.warning(
                "%d of %d images are unreadable or show no face; work/failures.csv lists them", failed, len(crops)
            )
        job.write("crops", crops)


class PhotoQuality(Step):
    """Measure the quality of each face's photo, in one model's crops."""

    sources = ("data/images/quality.py",)

    @classmethod
    def of(cls, plan: Plan, **_: str) -> Self:
        return cls()

    def run(self, job: Job) -> None:
        from faceaudit.data.images.quality import pixel_quality

        measures = pixel_quality(job.store()).join(job.read("crops")[["face_size", "pose"]])
        job.write("quality", measures[job.usable()].reindex(measures.index), kind="photo_quality")
