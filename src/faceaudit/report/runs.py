"""Tell apart the runs in a table of metrics, and look up their rows."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from faceaudit.metrics.catalogue import METRICS, with_failures
from faceaudit.storage import declared_columns

Row = dict[str, Any]
"""A row of a table, with None where it has no value."""


def run_names(table: pd.DataFrame, kind: str = "metrics") -> pd.Series:
    """Return each row's model, with its seed if it has several, and with the columns that its audit added to `kind`."""
    names = table["model"].astype(object).replace("scores", "the system")
    seeds = table["seed"].where(table.groupby("model")["seed"].transform("nunique") > 1).astype("Int64")
    added = {"seed": seeds, **table.drop(columns=list(declared_columns(kind)), errors="ignore")}
    for column, values in added.items():
        known = values.notna()
        names[known] += [
            f" ({column} {f'{value:g}' if isinstance(value, float) else value})" for value in values[known]
        ]
    return names


def labelled(table: pd.DataFrame, labels: pd.Series | None = None) -> pd.DataFrame:
    """Return a table of metrics without the columns that its audit added, and with the runs' names as its models.

    Each row's label follows the name, or stands in its place if there is only one run.
    """
    plain = table[list(declared_columns("metrics"))]
    names = run_names(plain)
    if labels is not None:
        names = names + ": " + labels if names.nunique() > 1 else labels
    return plain.assign(model=names, seed=None)


def records(table: pd.DataFrame) -> list[Row]:
    """Return a table's rows as JSON can hold them, with whole numbers for counts."""
    table = table.astype({name: "Int64" for name in ("seed", "errors", "total") if name in table})
    cells = table.to_numpy(object, copy=True, na_value=None)
    cells[(cells == math.inf) | (cells == -math.inf)] = None
    names = list(table)
    return [dict(zip(names, row, strict=True)) for row in cells.tolist()]


class Run:
    """One model's rows of a table of metrics."""

    def __init__(self, name: str, rows: Iterable[Row]) -> None:
        self.name, self.rows = name, list(rows)
        self.model, self.seed = self.rows[0]["model"], self.rows[0]["seed"]
        self._rows = {(row["by"], row["group"], row["metric"], row["operating_point"]): row for row in self.rows}
        self._first = {key[:3]: row for key, row in reversed(self._rows.items())}
        self._several = {key[2] for key, row in self._rows.items() if row is not self._first[key[:3]]}
        self.verifies = self.row("fmr") is not None

    def row(self, metric: str, by: str = "all", group: str = "all") -> Row | None:
        """Return a metric's first row for a group, by default for everybody."""
        return self._first.get((by, group, metric))

    def judged(self, row: Row, group: str | None = None) -> Row | None:
        """Return the row on which a rate is judged, where failures count as errors; or that of another `group`."""
        keys = (
            (row["by"], group or row["group"], metric, row["operating_point"])
            for metric in (with_failures(row["metric"]), row["metric"])
        )
        return next((self._rows[key] for key in keys if key in self._rows), None)

    def condition(self, row: Row) -> str:
        """Return the words that say at which threshold a rate holds, where that is not the model's only one."""
        if row["metric"] == "accuracy" and self.verifies:
            return " at the best threshold"
        return f" at {row['operating_point']}" if row["metric"] in self._several and row["operating_point"] else ""

    def rate_name(self, row: Row) -> str:
        """Return what a sentence calls a row's error rate."""
        metric = METRICS[row["metric"]]
        return (metric.error or metric.label.lower()) + self.condition(row)


def rows_by_run(table: pd.DataFrame, kind: str = "metrics") -> dict[str, list[Row]]:
    """Return a table's rows under the names of their runs, in order."""
    found: dict[str, list[Row]] = {}
    for name, row in zip(run_names(table, kind), records(table), strict=True):
        found.setdefault(name, []).append(row)
    return found


def runs_of(metrics: pd.DataFrame) -> list[Run]:
    """Return the runs of a table of metrics, in order."""
    return [Run(name, rows) for name, rows in rows_by_run(metrics).items()]


def sound_runs(tables: Mapping[str, pd.DataFrame], table: str, kind: str = "metrics") -> dict[str, list[Row]]:
    """Return a table's rows by run, without the runs whose set-up is broken."""
    broken = [(fault["model"], fault["seed"]) for fault in records(tables["setup"]) if not fault["judged"]]
    runs = rows_by_run(tables[table], kind).items()
    return {name: rows for name, rows in runs if (rows[0]["model"], rows[0]["seed"]) not in broken}


def error_of(row: Row) -> float | None:
    """Return a row's value as an error: one minus it, if higher is better."""
    return 1 - row["value"] if row["value"] is not None and METRICS[row["metric"]].higher_is_better else row["value"]
