"""Hold every group of an audit to absolute limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isfinite
from typing import Any, Literal, Self

import pandas as pd

from faceaudit.errors import UserError
from faceaudit.gate.audit import Finished
from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.wording import number


@dataclass(frozen=True)
class Limit:
    """The most or the least that a metric may be."""

    side: Literal["max", "min"]
    metric: str
    value: float

    @classmethod
    def parse(cls, side: Literal["max", "min"], text: str) -> Self:
        """Return the limit in `fnmr=0.02` or `fnmr=2%`."""
        metric, _, written = (part.strip().lower() for part in text.partition("="))
        if metric not in METRICS:
            raise UserError(f"--{side} {text}: write METRIC=VALUE, with one of {', '.join(METRICS)}")
        try:
            value = float(written.removesuffix("%")) / (100 if written.endswith("%") else 1)
        except ValueError:
            value = float("nan")
        if not isfinite(value) or (METRICS[metric].unit == "fraction" and not 0 <= value <= 1):
            raise UserError(f"--{side} {text}: give a number, and for a rate one such as 0.02 or 2%")
        if METRICS[metric].higher_is_better is (side == "max"):
            raise UserError(f"--{side} {text} would fail the better model; use --{'min' if side == 'max' else 'max'}")
        return cls(side, metric, value)

    def check(self, audit: Finished) -> Iterator[tuple[bool, str]]:
        """Yield True and a line for each value beyond it, worst first; then False and one for each that may be."""
        rows = audit.metrics[audit.metrics["metric"] == self.metric]
        rows = rows[rows["table"].isin(rows["table"][:1])]  # A limit is for the first audit that has the metric.
        if METRICS[self.metric].scope != "across":
            rows = rows[(rows["by"] == "all") | (rows["group"] != "all")]
        if rows["value"].isna().all():
            raise UserError(f"{audit.folder} has no value of {self.metric} to hold to a limit")
        beyond = self._beyond(rows["value"])
        doubtful = ~(self._beyond(rows["low"]) <= 0) | ~(self._beyond(rows["high"]) <= 0)
        for row in rows.loc[beyond[beyond > 0].sort_values(ascending=False, kind="stable").index].itertuples():
            yield True, self._line(audit, row, "is")
        for row in rows[doubtful & ~(beyond > 0)].itertuples():
            yield False, self._line(audit, row, "may be")

    def _beyond(self, values: pd.Series) -> pd.Series:
        """Return how far values lie beyond the limit. One that may have either sign counts by its size."""
        signed = METRICS[self.metric].higher_is_better is None
        return (values.abs() if signed else values) - self.value if self.side == "max" else self.value - values

    def _line(self, audit: Finished, row: Any, verb: str) -> str:
        value, low, high, limit = (number(self.metric, each) for each in (row.value, row.low, row.high, self.value))
        found = f"{value} ({low} to {high})" if pd.notna(row.value) else "it has no value"
        side = "above" if self.side == "max" else "below"
        return f"{self.metric} {audit.where(row)} {verb} {side} the limit of {limit}: {found}."
