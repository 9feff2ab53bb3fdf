"""Run an age estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from faceaudit.models.catalogue import has_its_processors_scaling
from faceaudit.plan.plan import Plan
from faceaudit.steps.networks import NetworkStep

if TYPE_CHECKING:
    from faceaudit.steps.job import Job


class EstimateAges(NetworkStep):
    """Estimate the age of each face with a true one in `target`. The `detector` serves to diagnose a poor result."""

    dataset: str
    target: str
    detector: str | None = None

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        target, detector = plan.study.section("age").target, plan.study.detector
        return cls(**cls.network(plan, "age", model), dataset=dataset, target=target, detector=detector)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.bands import as_numbers
        from faceaudit.models.given import load_estimator
        from faceaudit.models.inference.passes import infer, require_finite
        from faceaudit.models.inference.runtime import prepare
        from faceaudit.models.outputs import years
        from faceaudit.steps.diagnosis import Diagnosis

        device, faces = self.start_inference(job), job.read("faces")
        ages = np.where(job.usable(), as_numbers(faces, self.target, f"data set '{self.dataset}'"), np.nan)
        rows = np.flatnonzero(~np.isnan(ages))
        model = load_estimator(self.spec, ages[rows])
        runner = prepare(model, device, passes=len(rows), state=job.state)
        outputs = infer(
            lambda pixels: runner(pixels)[None],
            job.store(),
            rows,
            views=1,
            device=device,
            folder=job.state,
            title=f"{self.model} on {self.dataset}",
        )(0)
        require_finite(outputs, faces["path"].to_numpy()[rows], self.model)
        estimates = years(outputs)
        diagnosis = Diagnosis(job, self.detector, model, runner, device, 0, has_its_processors_scaling(self.spec))
        job.facts |= {"precision": "float32", "fault": diagnosis.of_estimator(ages, estimates - ages[rows])}
        job.write("estimates", pd.DataFrame({"face": rows, "estimate": estimates}))
