"""Explain a difference between groups by the frequency bands that a model relies on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from faceaudit.audits.base import Audit, Figure, Subject, own_kinds
from faceaudit.metrics.settings import Statistics

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence


class FrequencyAudit(Audit):
    """Mean band importances, and the tests of their differences.

    Attributes:
        width: Of a band, in cycles per image.
        pairs: The size of the sample of pairs that is explained, if it is one.
        all_figures: Also draw the paper's figures of nominal values and of their spread.
    """

    name = "frequency"
    needs = ("importance",)
    tables = own_kinds("frequency", "band_spread", "band_tests", "band_differences")
    statistics: ClassVar = {"resamples", "seed"}

    width: int
    pairs: int | None = None
    all_figures: bool = False

    def measure(self, results: Results) -> Tables:
        from faceaudit.metrics.frequency import audit_frequency

        tables = audit_frequency(results.importances(), results.by, results.statistics)
        means = tables["frequency"]
        return tables | {
            "frequency": means.drop(columns=["std", "total", "left_out", "note"]),
            "band_spread": means.drop(columns=["importance", "low", "high"]),
        }

    def figures(self, subject: Subject) -> Iterator[Figure]:
        def figure(name: str, title: str, caption: str, *tables: str, **options: Any) -> Figure:
            prefix, options = "classifier_" * (subject.task == "classification"), options | {"width": self.width}
            return Figure(prefix + name, f"report.figures.frequency:{name}", title, caption, tables, options)

        yield figure(
            "importance",
            "Mean band importance",
            "How much the score changes when one band is removed, as a share of the change over all bands; low bands "
            "are coarse shapes and high bands fine detail. Whiskers are 95% intervals. A star marks a group that "
            "differs from the others, after correcting for all bands and groups. Striped outlines, where there are "
            "any, are the baseline model.",
            *("frequency", "band_tests"),
            models=subject.models,
            striped=subject.variants,
        )
        yield figure(
            "ranking",
            "Relative frequency ranking",
            "For each band, the groups are ranked by its mean importance; rank 1 relies on it most. Ranks show trends "
            "but hide sizes: two groups that hardly differ still get different ranks.",
            "frequency",
            models=subject.models,
        )
        if self.all_figures:
            caption = "The mean importances behind the ranking, on a logarithmic scale, with 95% intervals."
            yield figure("nominal", "Nominal frequency ranking", caption, "frequency", models=subject.models)
            yield figure(
                "spread",
                "Spread of band importance over pairs",
                "Mean importances, with whiskers of one standard deviation between single pairs. They show how much "
                "pairs vary, not how sure the mean is.",
                *("frequency", "band_spread"),
                models=subject.models,
            )
        if subject.task == "verification" and len(subject.models) > 1:
            yield figure(
                "difference",
                "Per-pair change in importance",
                "Each pair's importance under this model minus its importance under the reference, averaged by group, "
                "with 95% intervals. Above zero, the model relies more on the band than the reference does.",
                "band_differences",
            )

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.report.findings import MOST_MODELS_IN_FULL
        from faceaudit.report.wording import Sentence, listed

        judged = tables["band_tests"]["model"].isin(tables["metrics"].dropna(subset="verdict")["model"])
        for by, tests in tables["band_tests"][judged].groupby("by", sort=False):
            models, found = tests["model"].nunique(), tests[tests["significant"]]
            more = found[found["difference"] > 0]
            if not len(found):
                yield Sentence(f"By {by}, no frequency band is shown to matter more for one group than for the others.")
            elif models > MOST_MODELS_IN_FULL or not len(more):
                yield Sentence(
                    f"By {by}, the groups differ in some frequency band under {listed(found['model'])}.", weight=1
                )
            else:
                for model, own in more.groupby("model", sort=False):
                    strongest = own.loc[own.groupby("group", sort=False)["difference"].idxmax()].itertuples()
                    bands = [
                        f"band {row.band} for {row.group} ({100 * row.difference:+.1f} points)" for row in strongest
                    ]
                    yield Sentence(
                        f"By {by}, {model} relies on some frequencies more for one group than for the rest: "
                        f"{listed(bands, 6)}.",
                        weight=1,
                    )

    def report_tables(self, tables: Tables, by: Sequence[str]) -> list[Table]:
        return []

    def method(self, tables: Tables) -> Mapping[str, str]:
        sample = f"This is done for a seeded sample of at most {self.pairs:,} pairs. " if self.pairs else ""
        return {
            "Frequency bands": "One band of spatial frequencies at a time is removed from the model's input, after "
            f"Huber, Boutros and Damer (arXiv 2501.16896). {sample}Masked images are unlike any that the model was "
            "trained on, and a difference in importance does not show what causes a difference in errors."
        }
