"""Audit classifiers: each group's accuracy, and how far each loss moves the embeddings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results


class ClassificationAudit(Audit):
    """Accuracies, disparities and embedding shifts, for all classifiers on one data set."""

    name = "classification"
    version = 2
    gated = True
    tables = own_kinds("metrics", "comparison", "resamples", "confusion", "headcounts", "shifts", "setup", "notes")

    def measure(self, results: Results) -> Tables:
        from faceaudit.metrics.classification import audit_classification
        from faceaudit.metrics.tallies.confusion import confusion_table
        from faceaudit.metrics.tallies.headcounts import headcounts_table

        # A trained classifier is compared with its seed's first loss, and a given one with the first given one.
        given = [run for run in results.runs if run.seed is None]
        references = {run: given[0] if run in given else results.first_loss(run) for run in results.runs}
        predictions = {run.key: results.predictions(run) for run in results.runs}
        tables = audit_classification(
            predictions,
            results.by,
            results.statistics,
            references={run.key: reference.key for run, reference in references.items() if run != reference},
            faults={run.key: results.fault(run) for run in results.runs},
        )
        tables |= {"confusion": confusion_table(predictions, results.by), "headcounts": headcounts_table(predictions)}
        return tables | {"shifts": _mean_shifts(results), "notes": results.notes.table()}

    def figures(self, subject: Subject) -> Iterator[Figure]:
        yield Figure(
            "accuracy",
            "report.figures.classification:accuracy",
            "Accuracy",
            "The share of each group's faces that get the right class. Where there are bars, they are 95% intervals "
            "and the tick is the groups pooled.",
            ("metrics",),
        )
        yield Figure(
            "confusion",
            "report.figures.classification:confusion",
            "Confusion matrix",
            "Each row holds the faces with one label, and shows what share of them gets each prediction. Of a trained "
            "network, the first loss and seed are shown; tables/confusion has the counts of every model and group.",
            ("confusion",),
            {"models": subject.models},
            grouped=False,
        )


def _mean_shifts(results: Results) -> pd.DataFrame:
    """Return each run's mean shifts by group. The standard error takes people for independent, not their faces."""
    import pandas as pd

    from faceaudit.metrics.uncertainty.resampling import People, Sample

    rows = []
    for run in results.runs_and_twins:
        shifts = results.shifts(run)
        people, values = People(shifts, results.statistics), shifts["shift"].to_numpy()
        for group, faces in sorted(shifts.groupby("group").indices.items()):
            mean = Sample(people, faces, group).mean(values[faces], values.var())
            rows.append(
                {
                    "model": run.key,
                    "reference": results.first_loss(run).key,
                    "group": group,
                    "shift": float(mean.value),
                    "aligned_shift": shifts["aligned_shift"].iloc[faces].mean(),
                    "standard_error": float(mean.error),
                    "faces": len(faces),
                }
            )
    return pd.DataFrame(rows)
