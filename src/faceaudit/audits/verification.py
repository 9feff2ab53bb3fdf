"""Audit verification: each group's error rates at one threshold, for a model or a file of scores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results


class VerificationAudit(Audit):
    """Error rates, their intervals and verdicts, for all verifiers on one data set."""

    name = "verification"
    gated = True
    tables = own_kinds("metrics", "comparison", "resamples", "det", "cross_group", "even_model", "setup", "notes")
    tables |= own_kinds("distributions", "headcounts")

    def measure(self, results: Results) -> Tables:
        from faceaudit.metrics.tallies.distributions import distributions_table
        from faceaudit.metrics.tallies.headcounts import headcounts_table
        from faceaudit.metrics.uncertainty.comparisons import NOT_COMPARABLE
        from faceaudit.metrics.verification import audit_verification

        pairs = {run.key: results.pairs(run) for run in results.runs}
        tables = audit_verification(
            pairs,
            results.by,
            results.statistics,
            faces={run.key: faces for run in results.runs if (faces := results.faces(run)) is not None},
            faults={run.key: results.fault(run) for run in results.runs},
            thresholds={run.key: run.threshold for run in results.runs},
        )
        cases, changes = {run.key: results.cases(run) for run in results.runs if len(pairs) > 1}, tables["comparison"]
        unlike = changes["model"].map(cases) != changes["reference"].map(cases)
        changes.loc[unlike & changes["verdict"].notna(), "verdict"] = NOT_COMPARABLE
        tables |= {"distributions": distributions_table(pairs, results.by), "headcounts": headcounts_table(pairs)}
        return tables | {"notes": results.notes.table()}

    def figures(self, subject: Subject) -> Iterator[Figure]:
        yield Figure(
            "errors",
            "report.figures.verification:errors",
            "Error rates",
            "Each point is one group's rate, and its bar the 95% interval. Left and middle: the two errors at the "
            "model's threshold, where a group without errors shows only its upper limit, as a triangle. Right: "
            "accuracy when each group has its own threshold. The solid tick is the best group, and the dotted one the "
            "tolerance.",
            ("metrics",),
            {"tolerance": subject.statistics.tolerance},
        )
        yield Figure(
            "distributions",
            "report.figures.verification:distributions",
            "Score distributions",
            "Each row shows one group's scores, for pairs of different people and for pairs of one person, each "
            "scaled to its own peak. What lies on the wrong side of the threshold is an error.",
            ("distributions", "metrics"),
        )
        yield Figure(
            "det",
            "report.figures.verification:det",
            "Error trade-off",
            "Each curve shows one group's two errors as the threshold moves; lower left is better. The points mark "
            "the model's threshold. Points that lie apart mean that one threshold treats the groups differently, even "
            "where the curves coincide. A rate of zero is drawn along the edge.",
            ("det", "metrics"),
        )
        yield Figure(
            "cross_group",
            "report.figures.verification:cross_group",
            "False matches between groups",
            "The false match rate between people of any two groups, at the model's threshold; darker is higher. The "
            "diagonal holds the pairs that count for each group. An empty cell has no pairs.",
            ("cross_group",),
        )

    def method(self, tables: Tables) -> Mapping[str, str]:
        from faceaudit.report.findings import operating_point
        from faceaudit.report.runs import runs_of
        from faceaudit.report.wording import subject

        rows = tables["metrics"].query("by == 'all' and metric == 'threshold'")
        points = " ".join(f"{subject(run.name)} has {operating_point(run)}." for run in runs_of(rows))
        if rows["note"].str.contains("was chosen").any():
            points += (
                " That FMR is the least of 0.001, 0.01 and 0.1 at which the median group expects 30 false matches."
            )
        return {
            "Error rates": "A model has one threshold for all groups. One that is fitted to a false match rate (FMR) "
            "is fitted on all impostor pairs, and again in every resample. A pair belongs to a group when both its "
            "faces do.",
            "Verification accuracy": "Each fold of a group is judged at the best threshold for its other folds. "
            "Genuine and impostor pairs weigh equally. Where faceaudit ran the model, each face's mirror image is "
            "added to its embedding.",
            **{f"Thresholds on {dataset}": points for dataset in rows["dataset"].unique()},
        }


class ScoresAudit(VerificationAudit):
    """The same for a file of scores, which alone tells what groups it has."""

    name = "scores"
    heading = "Scores in {}"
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
    tables["distributions"][["score_from", "score_to"]] = -tables["distributions"][
        ["score_to", "score_from"]
    ].to_numpy()
    if negated is not None:
        points = metrics.loc[rows, "operating_point"].unique()
        for table in (metrics, tables["comparison"]):
            table.loc[table["operating_point"].isin(points), "operating_point"] = f"threshold {-negated:.10g}"
