"""Audit verification: each group's error rates at one threshold, for a model or a file of scores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results


class VerificationAudit(Audit):
    """Error rates, their intervals and verdicts, for all verifiers on one data set."""

    name = "verification"
    tables = own_kinds("metrics", "comparison", "resamples", "det", "cross_group", "even_model", "setup", "notes")

    def measure(self, results: Results) -> Tables:
        from faceaudit.metrics.verification import audit_verification

        tables = audit_verification(
            {run.key: results.pairs(run) for run in results.runs},
            results.by,
            results.statistics,
            faces={run.key: faces for run in results.runs if (faces := results.faces(run)) is not None},
            faults={run.key: results.fault(run) for run in results.runs},
            thresholds={run.key: run.threshold for run in results.runs},
        )
        return tables | {"notes": results.notes.table()}

    def figures(self, subject: Subject) -> Iterator[Figure]:
        yield Figure(
            "errors",
            "report.figures.verification:errors",
            "Error rates",
            "Each point is one group's rate, and its bar the 95% interval. Left and middle: the two errors at one "
            "threshold for all groups, where a group without errors shows only its upper limit, as a triangle. Right: "
            "accuracy when each group has its own threshold. The solid tick is the best group, and the dotted one the "
            "tolerance.",
            ("metrics",),
            {"tolerance": subject.statistics.tolerance},
        )
        yield Figure(
            "det",
            "report.figures.verification:det",
            "Error trade-off",
            "Each curve shows one group's two errors as the threshold moves; lower left is better. The points mark "
            "the common threshold. Points that lie apart mean that one threshold treats the groups differently, even "
            "where the curves coincide. A rate of zero is drawn along the edge.",
            ("det", "metrics"),
        )
        yield Figure(
            "cross_group",
            "report.figures.verification:cross_group",
            "False matches between groups",
            "The false match rate between people of any two groups, at the common threshold; darker is higher. The "
            "diagonal holds the pairs that count for each group. An empty cell has no pairs.",
            ("cross_group",),
        )


class ScoresAudit(VerificationAudit):
    """The same for a file of scores, which alone tells what groups it has."""

    name = "scores"
    tables = VerificationAudit.tables | own_kinds("groups")

    def measure(self, results: Results) -> Tables:
        tables = dict(super().measure(results))
        if results.distance:
            _back_to_distances(tables, results.statistics.threshold)
        grouped = tables["metrics"].query("by != 'all' and group != 'all'")
        return tables | {"groups": grouped[["by", "group"]].drop_duplicates()}


def _back_to_distances(tables: Tables, negated: float | None) -> None:
    """Report thresholds as the user knows them, given that distances were negated to be measured as similarities."""
    metrics = tables["metrics"]
    rows = metrics["metric"] == "threshold"
    metrics.loc[rows, ["value", "low", "high"]] = -metrics.loc[rows, ["value", "high", "low"]].to_numpy()
    metrics.loc[rows, "note"] = ("A pair matches at this distance or less. " + metrics["note"].fillna("")).str.strip()
    tables["det"]["threshold"] *= -1
    if negated is not None:
        points = metrics.loc[rows, "operating_point"].unique()
        for table in (metrics, tables["comparison"]):
            table.loc[table["operating_point"].isin(points), "operating_point"] = f"threshold {-negated:.10g}"
