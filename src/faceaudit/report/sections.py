"""Lay result tables out for a reader."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.colours import colours
from faceaudit.report.export import cell
from faceaudit.report.wording import percent, times


def _labels(scope: str) -> dict[str, str]:
    return {name: metric.label for name, metric in METRICS.items() if metric.scope == scope}


@dataclass
class Cell:
    """A value, with small print under it and the numbers of its footnotes."""

    text: str = ""
    details: list[str] = field(default_factory=list)
    verdict: str = ""
    colour: str = ""
    note: int = 0
    numeric: bool = False


@dataclass
class Table:
    """A table of the report. One that is `folded` shows only its title at first."""

    title: str
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    folded: bool = False

    def finding(self, row: Any, value: str = "value") -> Cell:
        """Return the cell for a row of the metrics table. Its note becomes a footnote."""
        if row is None:
            return Cell()
        right = METRICS[row.metric].higher_is_better  # Then the counts and the ratio are of its errors.
        found = Cell(_number(row.metric, getattr(row, value)))
        if pd.notna(row.low) and row.low != row.high:
            found.details.append(f"{_number(row.metric, row.low)} to {_number(row.metric, row.high)}")
        if pd.notna(getattr(row, "errors", None)):
            found.details.append(f"{row.errors:,.0f} {'wrong ' * bool(right)}of {row.total:,.0f}")
        if pd.notna(getattr(row, "verdict", None)):
            found.verdict = row.verdict
            if hasattr(row, "ratio") and (pd.notna(row.ratio) or row.ratio_low > 0):
                ratio = times(row.ratio, row.ratio_low, row.ratio_high, row.reference_group)
                found.details.append(f"errs {ratio}" if right else ratio)
        if pd.notna(getattr(row, "note", None)):
            if row.note not in self.notes:
                self.notes.append(row.note)
            found.note = self.notes.index(row.note) + 1
        return found


def _number(metric: str, value: float) -> str:
    return f"{value:.4g}" if METRICS[metric].unit == "number" and pd.notna(value) else percent(value)


def _runs(metrics: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    seeded = metrics["seed"].nunique() > 1
    for (model, seed), rows in metrics.groupby(["model", "seed"], sort=False, dropna=False):
        yield f"{model}, seed {seed:.0f}" if seeded and pd.notna(seed) else model, rows


def metric_tables(
    metrics: pd.DataFrame,
    groups: pd.DataFrame,
    by: Sequence[str],
    even_model: pd.DataFrame | None = None,
    comparison: pd.DataFrame | None = None,
) -> Iterator[Table]:
    """Yield the tables of one data set's metrics: three for each grouping, and one that compares the models."""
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
        yield _comparison_table(comparison, "Differences between models, on the same resamples")


def group_table(
    metrics: pd.DataFrame, title: str, tints: Mapping[str, str] | None = None, *, further: bool = False
) -> Table:
    """Return a row for each model and group of one grouping, with its main rates or its `further` measures."""
    names = _labels("further" if further else "group")
    known = metrics[metrics["metric"].isin(names)]
    failed = (metrics.loc[metrics["metric"] == "failure_to_detect", "errors"] > 0).any()
    if not failed and metrics.loc[metrics["metric"].str.endswith("_with_failures"), "verdict"].isna().all():
        known = known[~known["metric"].str.contains("failure")]
    known = known.assign(
        column=known["metric"].map(names) + (" at " + known["operating_point"]).where(known["metric"] == "tar", "")
    )
    columns = list(
        known.sort_values("metric", key=lambda metric: metric.map(list(names).index), kind="stable")["column"].unique()
    )
    runs = list(_runs(known))
    table = Table(title, ["Model"] * (len(runs) > 1) + ["Group", *columns], folded=further)
    for model, own in runs:
        cells = {(row.group, row.column): row for row in own.itertuples()}
        for group in sorted(own["group"].unique(), key=lambda name: name == "all"):
            name = Cell("All groups" if group == "all" else group, colour=(tints or {}).get(group, ""))
            found = [table.finding(cells.get((group, column))) for column in columns]
            table.rows.append([Cell(model)] * (len(runs) > 1) + [name, *found])
    return table


def _across_table(metrics: pd.DataFrame, even_model: Iterable[Any], title: str) -> Table:
    """Return the measures across the groups of one grouping, with what an even model would show where that is known."""
    names, even = _labels("across"), {(row.model, row.metric): row for row in even_model}
    runs = list(_runs(metrics[metrics["metric"].isin(names)]))
    columns = ["Model"] * (len(runs) > 1) + ["Measure", "Value"] + ["A model without bias"] * bool(even)
    table = Table(title, columns, folded=True)
    for model, own in runs:
        for row in own.sort_values("metric", key=lambda metric: metric.map(list(names).index)).itertuples():
            cells = [Cell(model)] * (len(runs) > 1) + [Cell(names[row.metric]), table.finding(row)]
            expected = Cell()
            if null := even.get((row.model, row.metric)):
                limit = [f"in 95% of samples at most {_number(row.metric, null.high)}"] * pd.notna(null.high)
                expected = Cell(f"typically {_number(row.metric, null.median)}", limit)
            table.rows.append(cells + [expected] * bool(even))
    return table


def _comparison_table(comparison: pd.DataFrame, title: str) -> Table:
    """Return each model minus its reference, over all faces or pairs."""
    names = {name: metric.label for name, metric in METRICS.items() if metric.error}
    rows = comparison[(comparison["by"] == "all") & comparison["metric"].isin(names)]
    metrics = [metric for metric in names if (rows["metric"] == metric).any()]
    table = Table(title, ["Model", "Minus", *(names[metric] for metric in metrics)], folded=True)
    for model, own in _runs(rows):
        cells = {row.metric: row for row in own.itertuples()}
        differences = [table.finding(cells.get(metric), "difference") for metric in metrics]
        table.rows.append([Cell(model), Cell(own["reference"].iloc[0]), *differences])
    return table


def plain_table(frame: pd.DataFrame, title: str) -> Table:
    """Return a frame as a table, unchanged."""
    frame = frame.convert_dtypes()  # Counts with gaps are read as floats.
    numeric = [pd.api.types.is_numeric_dtype(frame[column]) for column in frame]
    rows = [
        [
            Cell(verdict=value) if column == "verdict" else Cell(cell(value), numeric=number)
            for column, value, number in zip(frame.columns, row, numeric, strict=True)
        ]
        for row in frame.astype(object).to_numpy().tolist()
    ]
    return Table(title, [column[:1].upper() + column[1:] for column in frame.columns], rows)
