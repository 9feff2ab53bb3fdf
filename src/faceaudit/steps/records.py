"""Turn what else the report shows into tables, so that it can be redrawn from `tables/` alone."""

from __future__ import annotations

import json
from datetime import date
from typing import TYPE_CHECKING, Any, Self

from faceaudit.config import TASK_AUDITS, Study
from faceaudit.plan.plan import Plan
from faceaudit.report.privacy import instructions_without_paths, without_paths
from faceaudit.settings import canonical
from faceaudit.steps.base import Step
from faceaudit.steps.tables import publish

if TYPE_CHECKING:
    from faceaudit.steps.job import Job


def basis(study: Study) -> dict[str, Any]:
    """Return the parts of a study that the report's sentences and figures take for granted in the tables."""
    always = ("verification", "classification", "scores")
    groupings = {task: study.groupings(task) for task in TASK_AUDITS if task in always or study.groupings(task)}
    return canonical({"statistics": study.statistics, "bands": study.bands, "groupings": groupings})


class Provenance(Step):
    """List the inputs, those that were `left_out` among them, and how each model was run. It dates the audit."""

    sources = ("steps/records.py", "report/privacy.py")

    basis: dict[str, Any]
    left_out: dict[str, str]
    show_paths: bool | None = None

    @classmethod
    def of(cls, plan: Plan) -> Self:
        shown = plan.study.show_paths or None
        left_out = {what: how if shown else instructions_without_paths(how) for what, how in plan.left_out.items()}
        return cls(basis=basis(plan.study), left_out=left_out, show_paths=shown)

    def run(self, job: Job) -> None:
        import pandas as pd

        from faceaudit.storage import read_provenance

        stamps = [{"input": file.stem, **json.loads(file.read_bytes())} for file in job.inputs["stamps"]]
        absent = [{"input": what, "missing": how} for what, how in self.left_out.items()]
        inputs = pd.DataFrame(stamps + absent, columns=["input", "path", "files", "fingerprint", "missing"])
        runs = [
            (
                run["settings"]["model"],
                run["job"],
                run["device"],
                run["precision"],
                run["code"],
                json.dumps(run["versions"]),
            )
            for run in map(read_provenance, job.inputs["runs"])
        ]
        columns = ["model", "job", "device", "precision", "version", "libraries"]
        job.facts["date"] = date.today().isoformat()
        publish(job, "inputs", inputs if self.show_paths else without_paths("inputs", inputs), "inputs")
        publish(job, "runs", pd.DataFrame(runs, columns=columns).drop_duplicates(), "runs")


class AttributionTable(Step):
    """Average the integrated gradients over each class's faces, or keep one face of each if the study shows faces."""

    sources = ("steps/records.py",)

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls()

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.storage import matrix

        rows = []
        for (model, dataset, label), own in job.read_all("attributions").groupby(
            ["model", "dataset", "label"], sort=False
        ):
            own = own.head(1) if (shown := own["pixels"].notna().all()) else own
            size = np.abs(matrix(own["values"]))
            rows.append(
                {"model": model, "dataset": dataset, "label": label, "faces": len(own), "error": own["error"].max()}
                | {
                    "right": (own["prediction"] == label).sum(),
                    "prediction": own["prediction"].iloc[0] if shown else None,
                }
                | {"values": (size / size.sum(axis=1, keepdims=True).clip(min=1e-30)).mean(axis=0)}
                | {"pixels": matrix(own["pixels"])[0] if shown else None}
            )
        publish(job, "attribution_means", pd.DataFrame(rows), "attribution_means")
