"""Measure any value of some pairs or faces for every group, as it is or at an equal mix of some covariate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import Finding, Findings, Key, with_caveat
from faceaudit.metrics.frames import ALL, Grouping, check_frame, groupings
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.rates import Amount, Rate
from faceaudit.metrics.uncertainty.resampling import Mean, People, Sample

_LEAST_MATCHED = 0.5
_PEOPLE_PER_CELL, _STRATA = 10, (4, 30)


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
    _arranged: dict[str, dict[str, tuple[np.ndarray, Sample | None]]] = field(default_factory=dict)

    def _samples(self, way: Grouping) -> dict[str, tuple[np.ndarray, Sample | None]]:
        if way.by not in self._arranged:
            self._arranged[way.by] = {
                group: (rows, Sample(self.cases.people, rows, group) if len(rows) else None)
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
            for group, (rows, sample) in self._samples(way).items() if way.by in by or not by else ():
                key = Key(way.by, group, metric, point)
                if sample is None:
                    found[key] = Finding.empty(self.name)
                elif values.dtype == bool:
                    found[key] = Finding.from_errors(sample, values[rows])
                else:
                    found[key] = _finding(sample.mean(values[rows]), len(rows), share=share, signed=signed)
        return self._with_caveat(found)

    def narrowed(self, chosen: np.ndarray) -> "Subset":
        """Return those of its rows that a mask chooses."""
        return Subset(self.cases, self.rows[chosen[self.rows]], self.name)

    def strata(self, covariate: np.ndarray) -> np.ndarray:
        """Return each row's stratum, or -1 for NaN. Strata are equally full, and as many as the people allow."""
        values, groups = covariate[self.rows], max(len(way.names) for way in self.cases.ways) or 1
        whole = self._samples(self.cases.ways[0])[ALL][1]
        if whole is None or np.isnan(values).all():
            return np.full(len(covariate), -1)
        count = int(np.clip(whole.design.people // (_PEOPLE_PER_CELL * groups), *_STRATA))
        edges = np.unique(np.nanquantile(values, np.arange(1, count) / count, method="higher"))
        return np.where(np.isnan(covariate), -1, np.searchsorted(edges, covariate, "right"))

    def measure_matched(
        self, metric: str, values: np.ndarray, strata: np.ndarray, point: str | None = None
    ) -> Findings:
        """Return each group's mean if all groups had the same mix of `strata`, and its `unmatched` share of cases.

        The common mix is proportional to the harmonic mean of the groups' own, so a stratum that
        some group lacks counts for none. Small groups are left out while they would leave most cases unmatched.

        Args:
            strata: A code from 0 for each row, or -1 where the covariate is unknown.
        """
        found: Findings = {}
        for way in self.cases.ways[1:]:
            for group, mean, unmatched in self._matched(way, values, strata):
                found[Key(way.by, group, metric, point)] = mean
                found[Key(way.by, group, "unmatched", point)] = unmatched
        return self._with_caveat(found)

    def _matched(self, way: Grouping, values: np.ndarray, strata: np.ndarray) -> Iterator[tuple[str, Finding, Finding]]:
        members = {group: self._samples(way)[group][0] for group in way.names}
        counts = np.array([np.bincount(strata[rows] + 1, minlength=strata.max() + 2)[1:] for rows in members.values()])
        taking_part = [group for group in np.argsort(-counts.sum(axis=1), stable=True) if counts[group].any()]
        while len(taking_part) > 2 and counts[:, counts[taking_part].all(axis=0)].sum() < _LEAST_MATCHED * counts.sum():
            taking_part.pop()
        shares = counts[taking_part] / counts[taking_part].sum(axis=1, keepdims=True)
        mix = shares.all(axis=0) / (1 / shares.clip(1e-30)).sum(axis=0).clip(1e-30) * (len(taking_part) > 1)
        for number, (group, rows) in enumerate(members.items()):
            weights = np.append(mix / counts[number].clip(1), 0)[strata[rows]] * (number in taking_part)
            matched, whole = weights > 0, self._samples(way)[group][1]
            unmatched = Finding.from_errors(whole, ~matched) if whole else Finding.empty(self.name)
            if not matched.any():
                yield group, Finding(note=f"Too few of its {self.name} are like the other groups'."), unmatched
                continue
            sample = whole if whole and matched.all() else Sample(self.cases.people, rows[matched], group)
            mean = _weighted_mean(sample, values[rows[matched]], weights[matched] / weights[matched].mean())
            yield group, _finding(mean, sample.size, share=values.dtype == bool), unmatched

    def _with_caveat(self, found: Findings) -> Findings:
        return with_caveat(found, self.cases.people.caveat(self.cases.unit))


def _finding(mean: Mean, rows: int, *, share: bool, signed: bool = False) -> Finding:
    estimate = Rate.from_mean(mean) if share else Amount.from_mean(mean, signed=signed)
    return Finding(estimate.value, *estimate.interval, total=rows, rate=estimate)


def _weighted_mean(sample: Sample, values: np.ndarray, weights: np.ndarray) -> Mean:
    """Return the mean under weights that average 1. Unequal weights shrink the design, by Kish's formula."""
    value = np.mean(weights * values)
    mean, worth = sample.mean(value + weights * (values - value)), 1 / np.mean(weights**2)
    design = mean.design
    sizes = {size: max(getattr(design, size) * worth, 1) for size in ("rows", "clusters", "least")}
    return replace(mean, value=value, design=replace(design, **sizes, freedom=design.freedom * worth))
