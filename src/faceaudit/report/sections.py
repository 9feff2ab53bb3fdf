"""Result tables, laid out for a reader."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from faceaudit.report.export import cell
from faceaudit.report.wording import percent, times

_OF_GROUPS = {
    "fmr": "False matches",
    "fnmr": "False non-matches",
    "accuracy": "Accuracy",
    "failure_to_detect": "Failed images",
}
_OF_CURVES = {
    "eer": "EER",
    "auc": "AUC",
    "tar": "TAR",
    "fmr_with_failures": "FMR with failures",
    "fnmr_with_failures": "FNMR with failures",
    "accuracy_with_failures": "Accuracy with failures",
    "several_faces": "Images with several faces",
}
_ACROSS = {
    "threshold": "Threshold",
    "disparity": "Disparity (male minus female accuracy)",
    "gap": "Best minus worst accuracy",
    "std": "STD of the accuracies",
    "ser": "Skewed error ratio (SER)",
    "worst_error": "Worst group's error",
    "worst_fmr": "Worst group's FMR",
    "worst_fnmr": "Worst group's FNMR",
    "fdr": "Fairness discrepancy rate (1 is even)",
    "garbe": "GARBE (0 is even)",
    "inequity_rate": "Inequity rate (1 is even)",
    "fmr_max_geomean": "Worst FMR over the geometric mean",
    "fnmr_max_geomean": "Worst FNMR over the geometric mean",
}
_PLAIN_NUMBERS = {"threshold", "auc", "ser", "fdr", "garbe", "inequity_rate", "fmr_max_geomean", "fnmr_max_geomean"}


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
    title: str
    columns: list[str]
    rows: list[list[Cell]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def finding(self, row: Any, value: str = "value") -> Cell:
        """The cell for a row of the metrics table. Its note becomes a footnote."""
        if row is None:
            return Cell()
        found = Cell(_number(row.metric, getattr(row, value)))
        if pd.notna(row.low) and row.low != row.high:
            found.details.append(f"{_number(row.metric, row.low)} to {_number(row.metric, row.high)}")
        if pd.notna(getattr(row, "errors", None)):
            found.details.append(f"{row.errors:,.0f} {'wrong ' * ('accuracy' in row.metric)}of {row.total:,.0f}")
        if pd.notna(getattr(row, "verdict", None)):
            found.verdict = row.verdict
            if pd.notna(row.ratio) or row.ratio_low > 0:
                ratio = times(row.ratio, row.ratio_low, row.ratio_high, row.reference_group)
                found.details.append(f"errs {ratio}" if "accuracy" in row.metric else ratio)
        if pd.notna(getattr(row, "note", None)):
            if row.note not in self.notes:
                self.notes.append(row.note)
            found.note = self.notes.index(row.note) + 1
        return found


def _number(metric: str, value: float) -> str:
    return f"{value:.4g}" if metric in _PLAIN_NUMBERS and pd.notna(value) else percent(value)


def _runs(metrics: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    seeded = metrics["seed"].nunique() > 1
    for (model, seed), rows in metrics.groupby(["model", "seed"], sort=False, dropna=False):
        yield f"{model}, seed {seed:.0f}" if seeded and pd.notna(seed) else model, rows


def group_table(
    metrics: pd.DataFrame, title: str, colours: Mapping[str, str] | None = None, *, curves: bool = False
) -> Table:
    """One row for each model and group of one grouping: its error rates, or with `curves` the further measures."""
    names = _OF_CURVES if curves else _OF_GROUPS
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
    table = Table(title, ["Model"] * (len(runs) > 1) + ["Group", *columns])
    for model, own in runs:
        cells = {(row.group, row.column): row for row in own.itertuples()}
        for group in sorted(own["group"].unique(), key=lambda name: name == "all"):
            name = Cell("All groups" if group == "all" else group, colour=(colours or {}).get(group, ""))
            found = [table.finding(cells.get((group, column))) for column in columns]
            table.rows.append([Cell(model)] * (len(runs) > 1) + [name, *found])
    return table


def across_table(metrics: pd.DataFrame, even_model: pd.DataFrame, title: str) -> Table:
    """The measures across the groups of one grouping, with what an even model would show where that is known."""
    runs = list(_runs(metrics[metrics["metric"].isin(_ACROSS)]))
    even = {(row.model, row.metric): row for row in even_model.dropna(subset="median").itertuples()}
    table = Table(title, ["Model"] * (len(runs) > 1) + ["Measure", "Value"] + ["A model without bias"] * bool(even))
    for model, own in runs:
        for row in own.sort_values("metric", key=lambda metric: metric.map(list(_ACROSS).index)).itertuples():
            cells = [Cell(model)] * (len(runs) > 1) + [Cell(_ACROSS[row.metric]), table.finding(row)]
            expected = Cell()
            if null := even.get((row.model, row.metric)):
                limit = [f"in 95% of samples at most {_number(row.metric, null.high)}"] * pd.notna(null.high)
                expected = Cell(f"typically {_number(row.metric, null.median)}", limit)
            table.rows.append(cells + [expected] * bool(even))
    return table


def comparison_table(comparison: pd.DataFrame, title: str) -> Table:
    """Each model minus its reference, over all faces or pairs."""
    names = {metric: name for metric, name in _OF_GROUPS.items() if metric != "failure_to_detect"}
    rows = comparison[(comparison["by"] == "all") & comparison["metric"].isin(names)]
    metrics = [metric for metric in names if (rows["metric"] == metric).any()]
    table = Table(title, ["Model", "Minus", *(names[metric] for metric in metrics)])
    for model, own in _runs(rows):
        cells = {row.metric: row for row in own.itertuples()}
        differences = [table.finding(cells.get(metric), "difference") for metric in metrics]
        table.rows.append([Cell(model), Cell(own["reference"].iloc[0]), *differences])
    return table


def plain_table(frame: pd.DataFrame, title: str) -> Table:
    """A table as it is."""
    numeric = [pd.api.types.is_numeric_dtype(frame[column]) for column in frame]
    rows = [
        [
            Cell(verdict=value) if column == "verdict" else Cell(cell(value), numeric=number)
            for column, value, number in zip(frame.columns, row, numeric, strict=True)
        ]
        for row in frame.astype(object).to_numpy().tolist()
    ]
    return Table(title, [column[:1].upper() + column[1:] for column in frame.columns], rows)
