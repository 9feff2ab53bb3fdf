"""Bring in the outputs of models that somebody else ran, in the form in which faceaudit stores its own."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

from faceaudit.errors import UserError
from faceaudit.plan.plan import Plan
from faceaudit.steps.base import Step

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.steps.job import Job


class _Saved(Step):
    """A step that stands in for both the crops and the model. Its `source` is a file or a column."""

    sources = ("steps/saved.py", "data/saved.py")

    model: str
    dataset: str
    source: str

    def write_outcomes(self, job: Job, outcomes: pd.DataFrame) -> None:
        """Write what became of each face, or refuse outputs of which none can be used."""
        if not (outcomes["status"] == "ok").any():
            raise UserError(f"{self.source} has an output for no face (the first: {outcomes['reason'].iloc[0]})")
        job.write("crops", outcomes)


class SavedEmbeddings(_Saved):
    """Store the embeddings of a file."""

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        return cls(model=model, dataset=dataset, source=plan.saved["verification"][model].source)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.saved import embedding_outcomes, read_embeddings
        from faceaudit.storage import vectors

        faces = job.read("faces")
        views = read_embeddings(Path(self.source), faces)
        self.write_outcomes(job, outcomes := embedding_outcomes(views, faces["identity"]))
        rows = np.flatnonzero(outcomes["status"] == "ok")
        views = views[rows] if len(rows) < len(views) else views
        mirrored = vectors(views[:, 1]) if views.shape[1] > 1 else None
        job.write("embeddings", pd.DataFrame({"face": rows, "embedding": vectors(views[:, 0]), "mirrored": mirrored}))


class SavedPredictions(_Saved):
    """Store the predictions in a column of the face table."""

    classes: tuple[str, ...]

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        source, classes = plan.saved["classification"][model].source, plan.target("classification")["classes"]
        return cls(model=model, dataset=dataset, source=source, classes=classes)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.saved import outcomes, predicted_classes
        from faceaudit.storage import vectors

        predicted = predicted_classes(job.read("faces"), self.source, self.classes, f"data set '{self.dataset}'")
        self.write_outcomes(job, outcomes(np.where(predicted < 0, "its prediction is empty", "")))
        rows = np.flatnonzero(predicted >= 0)
        certain = vectors(np.eye(len(self.classes))[predicted[rows]])
        job.write(
            "predictions", pd.DataFrame({"model": self.model, "seed": None, "face": rows, "probabilities": certain})
        )


class SavedEstimates(_Saved):
    """Store the estimated ages in a column of the face table. -1 stands for a failure."""

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        return cls(model=model, dataset=dataset, source=plan.saved["age"][model].source)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.bands import as_numbers
        from faceaudit.data.saved import outcomes

        estimates = as_numbers(job.read("faces"), self.source, f"data set '{self.dataset}'")
        failed = np.isnan(estimates) | (estimates == -1)
        self.write_outcomes(job, outcomes(np.where(failed, "it has no estimate", "")))
        job.write("estimates", pd.DataFrame({"face": np.flatnonzero(~failed), "estimate": estimates[~failed]}))
