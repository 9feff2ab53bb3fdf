"""Lay result tables out for a reader."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from faceaudit.metrics.catalogue import METRICS, with_failures
from faceaudit.report.colours import colours
from faceaudit.report.export import cell
from faceaudit.report.runs import Row, rows_by_run
from faceaudit.report.wording import number, times


def _labels(scope: str) -> dict[str, str]:
    return {name: metric.label for name, metric in METRICS.items() if metric.scope == scope}


@dataclass
class Cell:
    """A value, with small print under it and its footnotes."""

    text: str = ""
    details: list[str] = field(default_factory=list)
    verdict: str = ""
    colour: str = ""
    notes: list[str] = field(default_factory=list)
    numeric: bool = False


@dataclass
class Table:
    """A table of the report. One that is `folded` shows only its title at first.

    Attributes:
        metrics: The metrics that it shows, which the report explains.
    """

    title: str
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    folded: bool = False
    metrics: set[str] = field(default_factory=set)

    def finding(self, row: Row | None, value: str = "value") -> Cell:
        """Return the cell for a row of the metrics table. Each sentence of its note becomes a footnote."""
        if row is None:
            return Cell()
        metric = row["metric"]
        self.metrics.add(metric)
        right = METRICS[metric].higher_is_better  # Then the counts and the ratio are of its errors.
        found = Cell(number(metric, row[value]), verdict=row["verdict"] or "")
        if row["low"] is not None and row["low"] != row["high"]:
            found.details.append(f"{number(metric, row['low'])} to {number(metric, row['high'])}")
        if row.get("errors") is not None:
            found.details.append(f"{row['errors']:,} {'wrong ' * bool(right)}of {row['total']:,}")
        if found.verdict and (row.get("ratio") is not None or (row.get("ratio_low") or 0) > 1):
            ratio = times(row["ratio"], row["ratio_low"], row["ratio_high"], row["reference_group"])
            found.details.append(f"errs {ratio}" if right else ratio)
        if row.get("note"):
            found.notes = re.split(r"(?<=\.) (?=[A-Z][a-z]* )", row["note"])
        return found


def metric_tables(
    metrics: pd.DataFrame,
    groups: pd.DataFrame,
    by: Sequence[str],
    even_model: pd.DataFrame | None = None,
    comparison: pd.DataFrame | None = None,
) -> Iterator[Table]:
    """Yield the tables of one data set's metrics: overall, three for each grouping, and those that compare models."""
    yield group_table(metrics[metrics["by"] == "all"], "All groups together")
    for grouping in by:
        rows = metrics[metrics["by"] == grouping]
        tints = colours([*groups.loc[groups["by"] == grouping, "group"], *rows.loc[rows["group"] != "all", "group"]])
        even = (
            [] if even_model is None else even_model[even_model["by"] == grouping].dropna(subset="median").itertuples()
        )
        yield group_table(rows, f"Each group, by {grouping}", tints)
        yield _across_table(rows, even, f"Measures across the groups, by {grouping}")
        yield group_table(rows, f"Further measures of each group, by {grouping}", tints, further=True)
    if comparison is not None:
        yield _comparison_table(comparison, "Each model minus its reference, counting failures")


def group_table(
    metrics: pd.DataFrame, title: str, tints: Mapping[str, str] | None = None, *, further: bool = False
) -> Table:
    """Return a row for each model and group of one grouping, with its main rates or its `further` measures."""
    names = _labels("further" if further else "group")
    known = metrics[metrics["metric"].isin(names)]
    failed = (metrics.loc[metrics["metric"] == "failure_to_detect", "errors"] > 0).any()
    if not failed and metrics.loc[metrics["metric"].str.endswith("_with_failures"), "verdict"].isna().all():
        known = known[~known["metric"].str.contains("failure")]
    runs = rows_by_run(known).items()
    keys = ["model", "seed", "by", "group", "metric"]
    points = known.groupby(keys, dropna=False)["operating_point"].transform("nunique")
    several = {"tar", *known.loc[points > 1, "metric"]}

    def heading(row: Row) -> str:
        return names[row["metric"]] + f" at {row['operating_point']}" * (row["metric"] in several)

    every = sorted((row for _, own in runs for row in own), key=lambda row: list(names).index(row["metric"]))
    columns = list(dict.fromkeys(map(heading, every)))
    table = Table(title, ["Model"] * (len(runs) > 1) + ["Group", *columns], folded=True)
    for model, own in runs:
        cells = {(row["group"], heading(row)): row for row in own}
        for group in sorted(dict.fromkeys(row["group"] for row in own), key=lambda name: name == "all"):
            name = Cell("All groups" if group == "all" else group, colour=(tints or {}).get(group, ""))
            found = [table.finding(cells.get((group, column))) for column in columns]
            table.rows.append([Cell(model)] * (len(runs) > 1) + [name, *found])
    return table


def _across_table(metrics: pd.DataFrame, even_model: Iterable[Any], title: str) -> Table:
    """Return the measures across the groups of one grouping, with what an even model would show where that is known."""
    names, even = _labels("across"), {(row.model, row.metric): row for row in even_model}
    runs = rows_by_run(metrics[metrics["metric"].isin(names)]).items()
    columns = ["Model"] * (len(runs) > 1) + ["Measure", "Value"] + ["A model without bias"] * bool(even)
    table = Table(title, columns, folded=True)
    for model, own in runs:
        for row in sorted(own, key=lambda row: list(names).index(row["metric"])):
            metric, expected = row["metric"], Cell()
            cells = [Cell(model)] * (len(runs) > 1) + [Cell(names[metric]), table.finding(row)]
            if null := even.get((row["model"], metric)):
                limit = [f"in 95% of samples at most {number(metric, null.high)}"] * pd.notna(null.high)
                expected = Cell(f"typically {number(metric, null.median)}", limit)
            table.rows.append(cells + [expected] * bool(even))
    return table


def _comparison_table(comparison: pd.DataFrame, title: str) -> Table:
    """Return each model minus its reference, over all faces or pairs and for each group."""
    metrics = [name for name, metric in METRICS.items() if metric.error and (comparison["metric"] == name).any()]
    table = Table(title, ["Model", "Minus", "Group", *(METRICS[metric].label for metric in metrics)], folded=True)
    rows = comparison[comparison["metric"].isin([*metrics, *map(with_failures, metrics)])]
    for model, own in rows_by_run(rows[(rows["by"] == "all") | (rows["group"] != "all")], "comparison").items():
        cells = {(row["by"], row["group"], row["metric"]): row for row in own}
        for by, group in dict.fromkeys(key[:2] for key in cells):
            judged = (cells.get((by, group, with_failures(name)), cells.get((by, group, name))) for name in metrics)
            name = Cell("Everybody") if by == "all" else Cell(group, [f"by {by}"])
            differences = [
                table.finding(row and row | {"metric": metric}, "difference")
                for metric, row in zip(metrics, judged, strict=True)
            ]
            table.rows.append([Cell(model), Cell(own[0]["reference"]), name, *differences])
    return table


def plain_table(frame: pd.DataFrame, title: str) -> Table:
    """Return a frame as a table, unchanged."""
    frame = frame.convert_dtypes()  # Counts with gaps are read as floats.
    numeric = [pd.api.types.is_numeric_dtype(frame[column]) for column in frame]
    rows = [
        [
            Cell(verdict=value) if column == "verdict" else Cell(cell(value), numeric=counts)
            for column, value, counts in zip(frame.columns, row, numeric, strict=True)
        ]
        for row in frame.astype(object).to_numpy().tolist()
    ]
    return Table(title, [column[:1].upper() + column[1:] for column in frame.columns], rows)
