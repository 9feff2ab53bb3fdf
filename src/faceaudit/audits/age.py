"""Audit age estimators: each group's errors in years and in an age check, judged at equal ages."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import model_validator

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds
from faceaudit.data.groupings import Column
from faceaudit.metrics.settings import Statistics

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence


class AgeAudit(Audit):
    """Errors and verdicts for all age estimators on one data set.

    Attributes:
        target: The column of true ages, in years.
        legal, challenge: In an age check, whoever looks younger than `challenge` must prove to be of `legal` age.
        youngest: The age from which minors count in it. Small children would only flatter the rate.
    """

    name = "age"
    heading = "Age estimation on {}"
    gated = True
    tables: ClassVar = {"age": "metrics", "age_bands": "metrics ages:text"}
    tables |= own_kinds("comparison", "resamples", "headcounts", "setup", "notes")
    statistics: ClassVar = {"tolerance", "resamples", "seed", "audit_anyway"}

    target: Column
    youngest: float = 14
    legal: float = 18
    challenge: float = 25

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 <= self.youngest < self.legal <= self.challenge:
            raise ValueError("'youngest', 'legal' and 'challenge' must rise in this order")
        return self

    def numbers(self) -> Mapping[str, tuple[float, float]]:
        return {self.target: (0, 122)}

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.age import AT_EQUAL_AGES, AgeErrors, Challenge
        from faceaudit.metrics.tallies.headcounts import headcounts_table
        from faceaudit.metrics.uncertainty.comparisons import judged_tables

        frames = {run.key: results.estimates(run, self.target) for run in results.runs}
        findings, faults, bands = {}, {}, []
        for run in results.runs:
            errors = AgeErrors(
                frames[run.key], results.by, results.statistics, Challenge(self.youngest, self.legal, self.challenge)
            )
            findings[run.key], faults[run.key] = errors.measure(self.target, results.fault(run))
            bands += [metrics_table({run.key: found}).assign(ages=ages) for ages, found in errors.by_band().items()]
        # Models meet on the same faces, so they are compared as they are.
        plain = {
            model: {key: one for key, one in own.items() if AT_EQUAL_AGES not in key.metric}
            for model, own in findings.items()
        }
        return judged_tables(plain, faults, results.statistics) | {
            "age": metrics_table(findings),
            "age_bands": pd.concat(bands, ignore_index=True),
            "headcounts": headcounts_table(frames),
            "notes": results.notes.table(),
        }

    def figures(self, subject: Subject) -> Iterator[Figure]:
        caption = (
            "Each point is a group's error over that of its reference group at the same ages, and its bar the 95% "
            "interval. The dotted line is the tolerance. Age bands are compared as they are."
        )
        yield Figure(
            "age",
            "report.figures.further:age",
            "Age errors",
            caption,
            ("age",),
            {"tolerance": subject.statistics.tolerance},
        )
        caption = (
            "The errors within each band of true ages, with 95% intervals. Above zero, the mean error says too old. "
            "Estimates usually shrink towards the middle, so compare the groups within a band."
        )
        yield Figure("age_bands", "report.figures.further:age_bands", "Errors by true age", caption, ("age_bands",))

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        import pandas as pd

        from faceaudit.metrics.further.age import AT_EQUAL_AGES
        from faceaudit.report.runs import records
        from faceaudit.report.wording import Sentence, percent

        table = tables["age"]
        equal = table[table["metric"].str.endswith(AT_EQUAL_AGES)]
        equal = equal.assign(metric=equal["metric"].str.removesuffix(AT_EQUAL_AGES), operating_point="equal ages")
        plain = table[~table["metric"].str.endswith(AT_EQUAL_AGES)].assign(operating_point=None)
        plain = plain[(plain["metric"] != "no_estimate") | (plain.query("metric == 'no_estimate'")["value"] > 0).any()]
        adjusted = plain["by"].isin(equal["by"])
        judged = pd.concat(
            [plain.assign(verdict=plain["verdict"].mask(adjusted & plain["metric"].isin(equal["metric"]))), equal]
        )
        yield from (one for one in super().findings({**tables, "age": judged}, statistics) if one.topic != "comparison")
        yield from (one for one in super().findings({**tables, "age": plain}, statistics) if one.topic == "comparison")
        for row in records(table.query("metric == 'unmatched' and value > 0.25").drop_duplicates(["by", "group"])):
            text = f"For {row['group']} (by {row['by']}), {percent(row['value'])} of the faces are of ages at which no"
            yield Sentence(
                f"{text} large group can be compared with them. Its verdicts say nothing of those.",
                rows=[row],
                lead=True,
            )

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.sections import group_table

        yield from super().report_tables(tables, by)
        for grouping in by:
            rows = tables["age_bands"].query("by == @grouping and total > 0")
            yield group_table(rows, f"Within bands of true age, by {grouping}")

    def method(self, tables: Tables) -> Mapping[str, str]:
        return {
            "Equal ages": "Estimates shrink towards the middle, so groups of different ages would differ under any "
            "model. For the verdicts, each two groups are weighted to one mix of true ages, which leaves out the "
            "ages that either lacks.",
            "Age check": f"Whoever is estimated at under {self.challenge:g} is asked for proof of age. Minors are "
            f"those from {self.youngest:g} to under {self.legal:g}.",
        }
