"""Ask whether the photos account for a gap: how their quality differs by group, and what is left at equal quality."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import model_validator

from faceaudit.audits.base import Audit, Figure, Subject
from faceaudit.data.groupings import Column
from faceaudit.metrics.settings import Statistics

if TYPE_CHECKING:
    import pandas as pd

    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.audits.run import Run
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence

_MEASURED = ("sharpness", "face size", "pose", "brightness", "exposure")
_FATES = {
    "closes": "the gap closes",
    "narrows": "the gap narrows",
    "stays": "the gap stays",
    "undecided": "too few cases are alike to tell what is left",
}


class QualityAudit(Audit):
    """Each gap as it is and at equal photo quality. The verdicts of the task's own audit stay as they are.

    Attributes:
        columns: Further measures of quality, in the face table. One takes the place of a measure of its name.
    """

    name = "quality"
    needs = ("outputs", "quality")
    tables: ClassVar = {
        "quality": "metrics covariate:text gap:text",
        "quality_means": "metrics covariate:text",
        "quality_quarters": "metrics covariate:text least:real most:real",
    }

    columns: tuple[Column, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "none" in self.columns:
            raise ValueError("'none' stands for the rates as they are; give your column another name")
        return self

    def numbers(self) -> Mapping[str, None]:
        return dict.fromkeys(self.columns)

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.quality import Quality, by_group

        parts: dict[str, list[pd.DataFrame]] = {name: [] for name in self.tables}
        for run in results.runs:
            faces, covariates, statistics = (
                results.faces(run),
                self._covariates(results, run),
                results.statistics_of(run),
            )
            assert faces is not None
            if results.target:
                quality = Quality.of_faces(
                    results.predictions(run), covariates.loc[faces.index], results.by, statistics
                )
            else:
                quality = Quality.of_pairs(results.pairs(run), covariates, results.by, statistics)
            for name, found, fates in quality.gaps():
                parts["quality"].append(
                    metrics_table({run.key: found}).assign(covariate=name, gap=list(map(fates.get, found)))
                )
            for name, found in by_group(faces, covariates.loc[faces.index], results.by, statistics).items():
                parts["quality_means"].append(metrics_table({run.key: found}).assign(covariate=name))
            for name, least, most, found in quality.by_quarter():
                parts["quality_quarters"].append(
                    metrics_table({run.key: found}).assign(covariate=name, least=least, most=most)
                )
        return {name: pd.concat(own or [metrics_table({})], ignore_index=True) for name, own in parts.items()}

    def _covariates(self, results: Results, run: Run) -> pd.DataFrame:
        """Return the measures of each row of the face table. Saved outputs have only the table's own."""
        import pandas as pd

        own = pd.DataFrame({name: results.numbers(name) for name in self.columns}, results.read("crops", run).index)
        if run.network >= len(results.files["quality"]):
            return own
        return results.read("quality", run).rename(columns={"face_size": "face size"})[list(_MEASURED)].assign(**own)

    def figures(self, subject: Subject) -> Iterator[Figure]:
        caption = (
            "Each group's errors over its reference group's, as they are and at the same mix of a measure of quality. "
            "Bars are 95% intervals, and the dotted line is the tolerance. "
            "Brightness and exposure go with skin tone, so they cannot explain a gap away."
        )
        yield Figure(
            "quality",
            "report.figures.quality:gaps",
            "Errors at equal photo quality",
            caption,
            ("quality",),
            {"tolerance": subject.statistics.tolerance},
        )
        caption = (
            "Each group's mean of each measure, with its 95% interval; the tick is the groups pooled. Exposure is the "
            "share of pixels that are too dark or too bright, and pose how far the head is turned."
        )
        yield Figure("quality_means", "report.figures.quality:means", "Photo quality", caption, ("quality_means",))
        caption = (
            "The faces are cut into quarters by each measure, from its lowest values to its highest. Each point is the "
            "error among the cases with a face in that quarter, with its 95% interval."
        )
        yield Figure(
            "quality_quarters",
            "report.figures.quality:quarters",
            "Errors by photo quality",
            caption,
            ("quality_quarters",),
            grouped=False,
        )

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.metrics.further.quality import LIGHTING, RAW, TOGETHER
        from faceaudit.report.runs import sound_runs
        from faceaudit.report.wording import Sentence, listed

        for name, rows in sound_runs(tables, self.main, self.tables[self.main]).items():
            found = {
                (row["covariate"], row["by"], row["group"], row["metric"], row["operating_point"]): row for row in rows
            }
            covariates = [each for each in dict.fromkeys(row["covariate"] for row in rows) if each != RAW]
            gaps = list(dict.fromkeys(key[1:] for key, row in found.items() if row["gap"]))
            if not gaps:
                reason = (
                    "no gap stands out from chance"
                    if len(tables["quality_quarters"])
                    else "no measure of quality varies"
                )
                yield Sentence(f"Under {name}, {reason}, so none is traced to the photos.")
            capture = [each for each in covariates if each not in (*LIGHTING, TOGETHER)]
            main = TOGETHER if TOGETHER in covariates else next(iter(capture), None)
            for gap in gaps:
                raw = found[RAW, *gap]
                text = f"For {raw['group']} (by {raw['by']}), under {name}, {_as_it_is(raw)}."
                if main:
                    text += f" At equal {listed(capture)} {_at_equal(found, main, gap)}."
                    narrowing = [
                        each for each in capture if each != main and found[each, *gap]["gap"] in ("closes", "narrows")
                    ]
                    text += f" It goes with {listed(narrowing)}." * bool(narrowing)
                if lighting := [
                    each
                    for each in covariates
                    if each in LIGHTING and found[each, *gap]["gap"] in ("closes", "narrows")
                ]:
                    text += f" It also goes with {listed(lighting)}, but so does skin tone."
                own = [raw, *(found[each, *gap] for each in covariates)]
                yield Sentence(text, rows=own, weight=raw["ratio_low"] or 0)

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.sections import group_table

        rows = tables["quality"].assign(verdict=tables["quality"]["gap"]).drop(columns="gap")
        for grouping in by:
            yield group_table(
                rows.query("by == @grouping and group != 'all'"), f"errors at equal quality, by {grouping}"
            )
            yield group_table(
                tables["quality_means"].query("by == @grouping"), f"the photos, by {grouping}", further=True
            )

    def method(self, tables: Tables) -> Mapping[str, str]:
        return {
            "Photo quality": "Sharpness, brightness and exposure (the share of pixels that are too dark or too bright) "
            "are measured in the middle of the crop. Face size is the distance between the eyes, and pose the nose's "
            "offset from them; finished crops have neither. Cases are put into strata by the score that their photos "
            "predict, and a group and its reference get one mix of those. Failed images have no quality, and are "
            "left out. This shows what a gap goes with, not what causes it: the verdicts stay on the gap as it is."
        }


def _as_it_is(row: dict[str, Any]) -> str:
    from faceaudit.metrics.catalogue import METRICS
    from faceaudit.report.wording import times

    ratio = times(row["ratio"], row["ratio_low"], row["ratio_high"], f"that for {row['reference_group']}")
    return f"the {METRICS[row['metric']].error} is {ratio}"


def _at_equal(found: Mapping[Any, dict[str, Any]], covariate: str, gap: tuple[str, ...]) -> str:
    """Return what becomes of a gap at equal values of a covariate, and how many cases that leaves out."""
    from faceaudit.report.wording import percent, times

    row, (by, group, metric, _) = found[covariate, *gap], gap
    text = _FATES[row["gap"]]
    if row["ratio"] is not None or row["ratio_low"]:
        text += f": {times(row['ratio'], row['ratio_low'], row['ratio_high'], 'as high')}"
    unmatched = found[covariate, by, group, "unmatched", metric]["value"]
    return text + f", without the {percent(unmatched)} of its cases that have no match" * (unmatched >= 0.005)
