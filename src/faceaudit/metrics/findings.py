"""Define a finding, which is one row of the metrics table, and build tables from findings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faceaudit.metrics.frames import ALL, Grouping, flags
from faceaudit.metrics.uncertainty.rates import Estimate, Rate
from faceaudit.metrics.uncertainty.resampling import Mean, People, Sample
from faceaudit.schemas import SCHEMAS

_DTYPES = {"text": "str", "real": "float64", "int": "int64", "bool": "bool", "vector": "object"}
_ADDED_BY_JOBS = ("seed", "dataset", "task", "independent", "cases")


class Key(NamedTuple):
    """The grouping, group, metric and operating point of a finding."""

    by: str
    group: str
    metric: str
    operating_point: str | None = None


class Verdict(NamedTuple):
    """How a group's error rate compares with that of its reference group.

    Attributes:
        ratio, low, high: The one over the other, with its 95% interval. Without errors in the reference there is only
            a lower limit.
        differs: Whether it is higher than some reference's at all. For the groups together, whether any is.
        data_needed: Where there is too little data, how many times as much would decide.
    """

    name: str | None = None
    reference: str | None = None
    ratio: float = nan
    low: float = nan
    high: float = nan
    differs: bool | None = None
    data_needed: float = nan


@dataclass(frozen=True)
class Finding:
    """A value with its 95% interval, or the reason why there is none.

    Attributes:
        rate, draws: The resamples by which two models are compared: a rate, or else one value per resample.
    """

    value: float = nan
    low: float = nan
    high: float = nan
    errors: int | None = None
    total: int | None = None
    verdict: Verdict = Verdict()  # noqa: RUF009
    note: str = ""
    rate: Estimate | None = None
    draws: np.ndarray | None = None

    @classmethod
    def from_mean(cls, mean: Mean, errors: int | None = None, total: int | None = None) -> "Finding":
        """Return the value and interval of a mean between 0 and 1 that is not a plain count of rows."""
        rate = Rate.from_mean(mean, counted=False)
        return cls(rate.value, *rate.interval, errors, total, rate=rate)

    @classmethod
    def from_errors(cls, sample: Sample, wrong: np.ndarray, shift: np.ndarray | float = 0.0) -> "Finding":
        """Return the share of a sample's rows that are `wrong`, with its interval and counts."""
        rate = Rate.from_mean(sample.mean(wrong), shift)
        return cls(rate.value, *rate.interval, int(np.count_nonzero(wrong)), sample.size, rate=rate)

    @classmethod
    def empty(cls, rows: str) -> "Finding":
        """Return a finding without a value, with the note that there are no such `rows`."""
        return cls(errors=0, total=0, note=f"There are no {rows}.")

    def with_note(self, note: str) -> "Finding":
        """Return this finding with one more sentence in its note."""
        return replace(self, note=f"{self.note} {note}".strip())

    def complement(self) -> "Finding":
        """Return one minus this finding, with the same counts and verdict."""
        return replace(
            self,
            value=1 - self.value,
            low=1 - self.high,
            high=1 - self.low,
            rate=self.rate.complement() if isinstance(self.rate, Rate) else None,
            draws=None if self.draws is None else 1 - self.draws,
        )


Findings = dict[Key, Finding]


def keyed_by_group(by: str, metric: str, groups: Mapping[str, Finding], operating_point: str | None = None) -> Findings:
    """Return one metric's findings, keyed by grouping, group, metric and operating point."""
    return {Key(by, group, metric, operating_point): finding for group, finding in groups.items()}


def keyed_by_metric(by: str, metrics: Mapping[str, Finding], operating_point: str | None = None) -> Findings:
    """Return the measures across groups, given by metric, keyed under the group `all`."""
    return {Key(by, ALL, metric, operating_point): finding for metric, finding in metrics.items()}


def keyed_accuracies(by: str, metric: str, errors: Mapping[str, Finding]) -> Findings:
    """Return one minus each group's error rate, keyed as by `keyed_by_group`."""
    return keyed_by_group(by, metric, {group: error.complement() for group, error in errors.items()})


def with_caveat(findings: Findings, caveat: str) -> Findings:
    """Return the findings with a sentence added to the note of each that has an interval."""
    if not caveat:
        return findings
    return {key: finding if np.isnan(finding.low) else finding.with_note(caveat) for key, finding in findings.items()}


def share_of_faces(people: People, rows: np.ndarray, group: str, wrong: np.ndarray) -> Finding:
    """Return the share of the faces at `rows` that are `wrong`, which has one entry per row of the frame."""
    return Finding.from_errors(Sample(people, rows, group), wrong[rows]) if len(rows) else Finding.empty("faces")


def face_shares(faces: pd.DataFrame, failed: np.ndarray, people: People, grouping: Grouping) -> Findings:
    """Return each group's `failure_to_detect` and, if the frame has that column, its share of `several_faces`."""
    marks = {"failure_to_detect": failed} | {name: flags(faces, name) for name in ["several_faces"] if name in faces}
    return {
        Key(grouping.by, group, metric): share_of_faces(people, rows, group, marked)
        for metric, marked in marks.items()
        for group, rows in grouping.members(np.arange(len(faces))).items()
    }


def typed_table(rows: Iterable[tuple[Any, ...]], *kinds: str, **dtypes: str) -> pd.DataFrame:
    """Return rows as a table with the columns that `SCHEMAS` declares for `kinds`, less those that jobs add.

    The types do not depend on what a column holds, and `dtypes` overrides them by name. Empty text is null.
    """
    declared = (word.rstrip("?").split(":") for kind in kinds for word in SCHEMAS[kind].split())
    columns = {name: _DTYPES[type_] for name, type_ in declared if name not in _ADDED_BY_JOBS} | dtypes
    cells = list(zip(*rows, strict=True)) or [()] * len(columns)
    text = pd.StringDtype(na_value=nan)
    return pd.DataFrame(
        {
            name: pd.array([cell or None for cell in values], text) if kind == "str" else pd.Series(values, dtype=kind)
            for (name, kind), values in zip(columns.items(), cells, strict=True)
        }
    )


def metrics_table(models: Mapping[str, Findings]) -> pd.DataFrame:
    """Return every model's findings, one to a row."""
    rows = (
        (str(model), *key, found.value, found.low, found.high, found.errors, found.total, verdict, found.note, *ratio)
        for model, findings in models.items()
        for key, found in findings.items()
        for verdict, *ratio in [found.verdict]
    )
    return typed_table(rows, "metrics", errors="Int64", total="Int64", differs="boolean")
