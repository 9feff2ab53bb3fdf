"""Measure any value of some pairs or faces for every group."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import Finding, Findings, Key, with_caveat
from faceaudit.metrics.frames import Grouping, check_frame, groupings
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.rates import Amount, Rate
from faceaudit.metrics.uncertainty.resampling import Mean, People, Sample


class Members(NamedTuple):
    """One group's rows of the frame, and their sample if it has any."""

    rows: np.ndarray
    sample: Sample | None


class Cases:
    """The rows of a pairs or faces frame, with their people and groups. `unit` is what a note calls them."""

    def __init__(self, frame: pd.DataFrame, by: str | Sequence[str], statistics: Statistics, unit: str) -> None:
        check_frame(frame, unit)
        self.people, self.ways, self.unit = People(frame, statistics), groupings(frame, by), unit

    def among(self, chosen: np.ndarray, name: str) -> "Subset":
        """Return the rows that a mask chooses, such as the genuine pairs."""
        return Subset(self, np.flatnonzero(chosen), name)


@dataclass
class Subset:
    """Some cases, arranged once for any number of values. Values have an entry for every row of the frame.

    Truth values give a rate, with its counts, and numbers give a mean.
    """

    cases: Cases
    rows: np.ndarray
    name: str
    _arranged: dict[str, dict[str, Members]] = field(default_factory=dict)

    def members(self, way: Grouping) -> dict[str, Members]:
        """Return the cases of each group, and those of any under `all`."""
        if way.by not in self._arranged:
            self._arranged[way.by] = {
                group: Members(rows, Sample(self.cases.people, rows, group) if len(rows) else None)
                for group, rows in way.members(self.rows).items()
            }
        return self._arranged[way.by]

    def measure(
        self,
        metric: str,
        values: np.ndarray,
        point: str | None = None,
        *,
        by: Sequence[str] = (),
        share: bool = False,
        signed: bool = False,
    ) -> Findings:
        """Return the mean of the values overall and in each group, of all groupings or of those in `by`.

        Args:
            share: Whether the numbers are chances, between 0 and 1.
            signed: Whether they may be negative.
        """
        found = {}
        for way in self.cases.ways:
            for group, (rows, sample) in self.members(way).items() if way.by in by or not by else ():
                key = Key(way.by, group, metric, point)
                if sample is None:
                    found[key] = Finding.empty(self.name)
                elif values.dtype == bool:
                    found[key] = Finding.from_errors(sample, values[rows])
                else:
                    found[key] = as_finding(sample.mean(values[rows]), len(rows), share=share, signed=signed)
        return with_caveat(found, self.cases.people.caveat(self.cases.unit))

    def narrowed(self, chosen: np.ndarray) -> "Subset":
        """Return those of its rows that a mask chooses."""
        return Subset(self.cases, self.rows[chosen[self.rows]], self.name)


def as_finding(mean: Mean, rows: int, *, share: bool, signed: bool = False) -> Finding:
    """Return a mean of so many rows with its interval: that of a rate for a `share`, and else of an amount."""
    estimate = Rate.from_mean(mean) if share else Amount.from_mean(mean, signed=signed)
    return Finding(estimate.value, *estimate.interval, total=rows, rate=estimate)
