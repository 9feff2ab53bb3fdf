"""Audit identification: a search of one gallery at one threshold, by the group of the probe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds
from faceaudit.metrics.settings import Fraction, Statistics

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence


class IdentificationAudit(Audit):
    """Misses, false hits and rank 1 for all verifiers on one data set.

    Attributes:
        threshold, fpir: The search's own threshold, or the false hit rate to fit one to.
    """

    name = "identification"
    gated = threaded = True
    needs = ("outputs", "embeddings")
    tables: ClassVar = {
        "identification": "metrics",
        "gallery_sizes": "metrics gallery:int",
        "false_hits": "run by:text group:text named_group:text hits:int enrolled:int",
    }
    tables |= own_kinds("comparison", "resamples", "headcounts", "setup", "notes")
    statistics: ClassVar = {"tolerance", "resamples", "seed", "audit_anyway"}

    threshold: float | None = None
    fpir: Fraction | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.threshold is not None and self.fpir:
            raise ValueError("'threshold' and 'fpir' both set the operating point; give one")
        return self

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.identification import Search
        from faceaudit.metrics.tallies.headcounts import headcounts_table
        from faceaudit.metrics.uncertainty.comparisons import judged_tables

        frames = {run.key: results.searched(run) for run in results.runs}
        findings, faults, sizes, hits, fpir = {}, {}, [], [], self.fpir
        for run in results.runs:
            threshold, faces = self.threshold if run.threshold is None else run.threshold, frames[run.key]
            statistics = results.statistics.model_copy(update={"threshold": threshold})
            search = Search(faces, results.embeddings(run, faces.index), results.by, statistics, fpir, results.threads)
            (findings[run.key], faults[run.key]), fpir = search.measure(results.fault(run)), search.fpir
            sizes += [metrics_table({run.key: found}).assign(gallery=size) for size, found in search.growth().items()]
            hits += [(run.key, *row) for row in search.false_hits()]
        return judged_tables(findings, faults, results.statistics) | {
            "identification": metrics_table(findings),
            "gallery_sizes": pd.concat(sizes, ignore_index=True),
            "false_hits": pd.DataFrame(hits, columns=["model", "by", "group", "named_group", "hits", "enrolled"]),
            "headcounts": headcounts_table(frames),
            "notes": results.notes.table(),
        }

    def figures(self, subject: Subject) -> Iterator[Figure]:
        yield from super().figures(subject)
        caption = (
            "How often a search for someone who is not enrolled names somebody, if the gallery were smaller and the "
            "threshold the same. Bars are 95% intervals. While it is small, the rate grows in step with the gallery."
        )
        yield Figure(
            "gallery_sizes",
            "report.figures.further:gallery_sizes",
            "False hits and the gallery's size",
            caption,
            ("gallery_sizes",),
        )
        caption = (
            "Each row shows whom one group's false hits name. The last row is the gallery's make-up: a group that is "
            "larger there collects more false hits, even from an even-handed model."
        )
        yield Figure(
            "false_hits", "report.figures.further:false_hits", "Whom false hits name", caption, ("false_hits",)
        )

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.report.findings import operating_point
        from faceaudit.report.runs import records, rows_by_run, runs_of
        from faceaudit.report.wording import Sentence, percent

        yield from super().findings(tables, statistics)
        sizes = rows_by_run(tables["gallery_sizes"].query("by == 'all'"), self.tables["gallery_sizes"])
        for run in runs_of(tables["identification"]):
            *smaller, whole = sizes[run.name]
            text = f"The gallery of {run.name} holds {whole['gallery']:,} people, at {operating_point(run)}."
            if whole["value"] and len(smaller) > 1:
                text += f" With {smaller[-2]['gallery']:,}, false hits would fall from {percent(whole['value'])} to "
                text += f"{percent(smaller[-2]['value'])}, and a larger gallery has more."
            yield Sentence(text, rows=[whole], lead=True)
            for by, rows in (
                tables["false_hits"].query("model == @run.model and group == 'all'").groupby("by", sort=False)
            ):
                if total := rows["hits"].sum():
                    most = rows.loc[rows["hits"].idxmax()]
                    share = percent(most["enrolled"] / rows["enrolled"].sum())
                    text = f"By {by}, under {run.name}, {most['hits']:,} of {total:,} false hits name a person who is "
                    text += f"{most['named_group']}, as {share} of the gallery are. "
                    text += "A larger group collects more under any model."
                    fpir = [
                        row for row in run.rows if (row["by"], row["metric"], row["verdict"]) == (by, "fpir", "exceeds")
                    ]
                    yield Sentence(text, rows=records(rows), lead=bool(fpir))

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.sections import plain_table

        yield from super().report_tables(tables, by)
        hits = tables["false_hits"][["model", "by", "group", "named_group", "hits", "enrolled"]]
        yield plain_table(hits.rename(columns={"group": "probes", "named_group": "named"}), "Whom false hits name")

    def method(self, tables: Tables) -> Mapping[str, str]:
        return {
            "Identification": "Every probe is compared with the whole gallery, and a person scores as their best photo "
            "does. A search finds someone who comes first and reaches the threshold; a tie, a failed probe and a "
            "failed enrolment are misses. Without a gallery of yours, every second person with several photos has one "
            "enrolled. Only the probes are resampled, so intervals and verdicts hold for this gallery's size and "
            "make-up."
        }
