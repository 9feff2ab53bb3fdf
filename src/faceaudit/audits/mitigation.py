"""Try other thresholds against a gap in false matches, and show what each does to both errors of each group."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from faceaudit.audits.base import Audit, Figure, Subject
from faceaudit.metrics.settings import Fraction, Statistics

if TYPE_CHECKING:
    from faceaudit.audits.base import Tables
    from faceaudit.audits.results import Results
    from faceaudit.report.sections import Table
    from faceaudit.report.wording import Sentence

METHODS = {
    "none": "no change",
    "common_threshold": "one stricter threshold",
    "group_thresholds": "a threshold for each group",
    "normalisation": "scores normalised by group",
    "cluster_normalisation": "scores normalised by cluster",
}
_NEED_THE_GROUP = ("group_thresholds", "normalisation")
_UNLAWFUL = "It needs each person's group when deployed, which may be unlawful."


class MitigationAudit(Audit):
    """Both errors of each group under each method, on people who were not used to fit it.

    Attributes:
        fmr: The target, if not the audit's own.
    """

    name = "mitigation"
    needs = ("outputs", "embeddings")
    tables: ClassVar = {
        "mitigation": "metrics method:text fitted_by:text",
        "mitigation_thresholds": "run method:text fitted_by:text group:text threshold:real",
        "mitigation_centres": "run group:text centre:vector",
    }

    fmr: Fraction | None = None

    def measure(self, results: Results) -> Tables:
        import pandas as pd

        from faceaudit.metrics.findings import metrics_table
        from faceaudit.metrics.further.mitigation import Mitigation

        rates, values = [], []
        for run in results.runs:
            embeddings = results.embeddings(run) if results.files else None
            mitigation = Mitigation(results.pairs(run), results.by, results.statistics_of(run), embeddings, self.fmr)
            del embeddings
            for method in mitigation.methods:
                named = {"method": method.name, "fitted_by": method.by}
                rates.append(metrics_table({run.key: mitigation.measure(method)}).assign(**named))
                for group, threshold, centre in mitigation.deployed(method):
                    threshold *= -1 if results.distance else 1
                    values.append({"model": run.key, **named, "group": group, "threshold": threshold, "centre": centre})
        table, fitted = pd.concat(rates, ignore_index=True), pd.DataFrame(values)
        if results.distance:
            table["operating_point"] = table["operating_point"].str.replace("threshold -", "threshold ")
        return {
            "mitigation": table,
            "mitigation_thresholds": fitted.drop(columns="centre"),
            "mitigation_centres": fitted.dropna(subset="centre")[["model", "group", "centre"]],
        }

    def figures(self, subject: Subject) -> Iterator[Figure]:
        caption = (
            "Both errors of each group, before and after each method, on people who were not used to fit it. Bars are "
            "95% intervals, and the tick is the groups pooled. A method that evens out the left panel usually spreads "
            "the right one."
        )
        yield Figure(
            "mitigation",
            "report.figures.further:mitigation",
            "Mitigation",
            caption,
            ("mitigation",),
            {"names": METHODS},
        )

    def findings(self, tables: Tables, statistics: Statistics) -> Iterator[Sentence]:
        from faceaudit.report.runs import sound_runs
        from faceaudit.report.wording import Sentence

        for name, every in sound_runs(tables, self.main, self.tables[self.main]).items():
            rows = [row for row in every if "all" not in (row["by"], row["group"]) and row["value"] is not None]
            for by in dict.fromkeys(row["by"] for row in rows):
                rates = {(row["method"], row["metric"], row["group"]): row for row in rows if row["by"] == by}
                before = [row for key, row in rates.items() if key[:2] == ("none", "fmr")]
                worst = max(before, key=lambda row: row["low"], default=None)
                for method in dict.fromkeys(key[0] for key in rates if key[0] != "none") if worst else ():
                    assert worst
                    text = f"By {by}, under {name}, {METHODS[method]} {_effect(rates, method, worst['group'])}"
                    own = [row for key, row in rates.items() if key[0] in ("none", method)]
                    lead = method == "group_thresholds"
                    yield Sentence(
                        f"{text} {_UNLAWFUL * (method in _NEED_THE_GROUP)}".strip(),
                        rows=own,
                        lead=lead,
                        weight=lead * (worst["ratio_low"] or 0),
                    )

    def report_tables(self, tables: Tables, by: Sequence[str]) -> Iterator[Table]:
        from faceaudit.report.runs import labelled
        from faceaudit.report.sections import group_table, plain_table

        table = labelled(tables["mitigation"], tables["mitigation"]["method"].map(METHODS))
        for grouping in by:
            yield group_table(table[table["by"] == grouping], f"both errors under each method, by {grouping}")
        thresholds = tables["mitigation_thresholds"][["model", "method", "fitted_by", "group", "threshold"]]
        yield plain_table(
            thresholds.assign(threshold=thresholds["threshold"].map("{:.5g}".format)), "the thresholds to deploy"
        )

    def method(self, tables: Tables) -> Mapping[str, str]:
        return {
            "Mitigation": "People are dealt into five folds, and each pair is decided by thresholds that were fitted "
            "without the folds of its two people. (Without identities, pairs are dealt, and the result may look too "
            "good.) One stricter threshold and a threshold for each group hold every group to the target FMR; "
            "normalisation holds all pairs together to it. A pair matches from the mean of its two faces' thresholds. "
            "A threshold for each group and normalisation by group need a person's group when deployed, which may be "
            "unlawful. Clusters of embeddings need no label, but may stand in for one. The values to deploy, fitted on "
            "everybody, are in tables/mitigation_thresholds.csv."
        }


def _effect(rates: Mapping[tuple[str, str, str], dict[str, Any]], method: str, group: str) -> str:
    """Return what a method does to the false matches of the group that had most, and to false rejections."""
    from faceaudit.report.wording import listed, percent

    def change(metric: str, whose: str) -> str:
        return "from {} to {}".format(*(percent(rates[each, metric, whose]["value"]) for each in ("none", method)))

    text = f"takes false matches for {group} {change('fmr', group)}"
    rises = {
        key[2]: row["value"] - rates[("none", *key[1:])]["value"]
        for key, row in rates.items()
        if key[:2] == (method, "fnmr")
    }
    if rises.get(group):
        text += f", and its false rejections {change('fnmr', group)}"
    elif group in rises:
        text += f", and leaves its false rejections at {percent(rates[method, 'fnmr', group]['value'])}"
    if rises and (most := max(rises, key=rises.__getitem__)) != group and rises[most] > max(rises.get(group, 0), 0):
        text += f"; for {most} they go {change('fnmr', most)}"
    for metric, errors in (("fmr", "False matches"), ("fnmr", "False rejections")):
        if beyond := [
            key[2] for key, row in rates.items() if key[:2] == (method, metric) and row["verdict"] == "exceeds"
        ]:
            text += f". {errors} then exceed the tolerance for {listed(beyond, 3)}"
    return f"{text}."
