"""Measure which frequency bands a model relies on for each group, and test whether the groups differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from faceaudit.errors import UserError
from faceaudit.metrics.findings import typed_table
from faceaudit.metrics.frames import ALL, Grouping, check_frame, check_models, encode, flags, groupings
from faceaudit.metrics.settings import DEFAULTS, Statistics
from faceaudit.metrics.uncertainty.rates import Z
from faceaudit.metrics.uncertainty.resampling import Mean, People, Sample, balanced_mean, pooled_mean

_RESOLUTION = 1e-7  # of a float32 importance: anything smaller is rounding
Row = tuple[Any, ...]


def audit_frequency(
    models: Mapping[str, tuple[pd.DataFrame, np.ndarray]], by: str | Sequence[str], statistics: Statistics = DEFAULTS
) -> dict[str, pd.DataFrame]:
    """Average the importance of each frequency band per group, and test the groups against each other.

    Args:
        models: For each model a frame and its importances, shape (len(frame), bands), with rows that sum to 1 or are
            NaN; those are left out and counted. The frame is a pairs frame, or for a classifier a faces frame (one
            without `genuine`). Models with equally many bands must have the same rows.
        by: The attributes to report, such as `["gender", "gender+race"]`.
        statistics: The number of resamples and their seed.

    Returns:
        Tables that begin with a `model` column:

        - `frequency`: `by`, `group`, `pairs` (`all`, `genuine`, `impostor`), `band`, `importance`, its 95% interval
          `low` and `high`, `std` (between single rows), `total`, `left_out`, `note`. `all` weighs genuine and
          impostor pairs equally, as do the other two tables.
        - `band_tests`: `by`, `group`, `band`, `difference` (the group minus the other groups), `p_value`,
          `significant` (at 5%), `note`. The p-values are corrected over all bands and groups of one `by` with the
          largest statistic of each resample (max-T; Westfall and Young, 1993).
        - `band_differences`: `reference` (the first model), `by`, `group`, `band`, `difference` (the mean of each
          row's difference from the reference), `low`, `high`, `absolute` (the mean of its size).

    Raises:
        UserError: If a column is missing, or the importances do not fit their frame.
    """
    check_models(models)
    checked = {str(model): (frame, _checked(model, frame, importance)) for model, (frame, importance) in models.items()}
    reference, (reference_frame, baseline) = next(iter(checked.items()))
    frequency: list[Row] = []
    tests: list[Row] = []
    differences: list[Row] = []
    for model, (frame, importance) in checked.items():
        compared = model != reference and importance.shape[1] == baseline.shape[1]
        if compared and not _same_rows(frame, reference_frame):
            raise UserError(f"'{model}' and '{reference}' have different rows; give the same ones, in the same order.")
        people, kinds = People(frame, statistics), _rows_by_kind(frame)
        caveat = people.caveat("faces" if ALL in kinds else "pairs")
        own = _Bands(people, kinds, importance)
        change = _Bands(people, kinds, importance - baseline) if compared else None
        for grouping in groupings(frame, by):
            groups = own.summarise(grouping)
            frequency += [(model, grouping.by, *row) for row in _frequency_rows(groups, own.count, caveat)]
            tests += [(model, grouping.by, *row) for row in _test_rows(groups, own.count, caveat)]
            if change:
                changes = change.summarise(grouping)
                differences += [(model, reference, grouping.by, *row) for row in _change_rows(changes)]
    return {
        "frequency": typed_table(frequency, "frequency", "band_spread"),
        "band_tests": typed_table(tests, "band_tests"),
        "band_differences": typed_table(differences, "band_differences"),
    }


def _checked(model: str, frame: pd.DataFrame, importance: np.ndarray) -> np.ndarray:
    check_frame(frame, f"pairs or faces of '{model}'")
    importance = np.asarray(importance, dtype=np.float32)
    if importance.ndim != 2 or len(importance) != len(frame) or not importance.size:
        raise UserError(f"The importances of '{model}' have shape {importance.shape}; give ({len(frame)}, bands).")
    wrong = (np.abs(importance.sum(axis=1) - 1) > 0.01) | (importance.min(axis=1) < 0)
    if wrong.any():
        raise UserError(
            f"Row {wrong.argmax()} of the importances of '{model}' is not a set of shares that sum to 1; "
            "divide it by its sum, or make it NaN to leave it out."
        )
    return importance


def _same_rows(frame: pd.DataFrame, other: pd.DataFrame) -> bool:
    keys = [name for name in ("genuine", "identity", "identity_a", "identity_b") if name in frame and name in other]
    codes = (encode(frame[key], other[key])[0] for key in keys)
    return len(frame) == len(other) and all(np.array_equal(ours, theirs) for ours, theirs in codes)


def _rows_by_kind(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    if "genuine" not in frame:
        return {ALL: np.arange(len(frame))}
    genuine = flags(frame, "genuine")
    return {"genuine": np.flatnonzero(genuine), "impostor": np.flatnonzero(~genuine)}


@dataclass(frozen=True)
class _Summary:
    """Each band's mean over some rows, if there is one, with its mean square and its mean absolute value (`size`)."""

    total: int
    left_out: int
    mean: Mean | None = None
    square: Any = nan
    size: Any = nan


class _Bands:
    """One value per row and band, to be summarised by group."""

    def __init__(self, people: People, kinds: dict[str, np.ndarray], values: np.ndarray) -> None:
        self.count = values.shape[1]
        self._people, self._kinds, self._values = people, kinds, values
        self._usable = ~np.isnan(values.sum(axis=1))
        self._variances = {
            kind: values[usable].var(axis=0, dtype=np.float64)
            for kind, rows in kinds.items()
            if len(usable := rows[self._usable[rows]])
        }

    def summarise(self, grouping: Grouping) -> dict[str, dict[str, _Summary]]:
        """Return a summary for each group and kind of row, and under `all` one of the frame's kinds together."""
        members = {kind: grouping.members(rows) for kind, rows in self._kinds.items()}
        groups = {}
        for group in [*grouping.names, ALL]:
            kinds = {kind: self._summary(group, kind, rows[group]) for kind, rows in members.items()}
            total, left_out = sum(one.total for one in kinds.values()), sum(one.left_out for one in kinds.values())
            parts = [kinds[kind] for kind in self._variances]
            means = [part.mean for part in parts if part.mean]
            both = _Summary(total, left_out)
            if means and len(means) == len(parts):
                square, size = np.mean([(part.square, part.size) for part in parts], axis=0)
                both = _Summary(total, left_out, _equal_mean(means), square, size)
            groups[group] = {ALL: both} | kinds
        return groups

    def _summary(self, group: str, kind: str, rows: np.ndarray) -> _Summary:
        usable = rows[self._usable[rows]]
        if not len(usable):
            return _Summary(0, len(rows))
        values = self._values.take(usable, axis=0).T.astype(np.float64, order="C")
        mean = Sample(self._people, usable, group).mean(values, self._variances[kind])
        square = np.einsum("br,br->b", values, values) / len(usable)
        return _Summary(len(usable), len(rows) - len(usable), mean, square, np.abs(values, out=values).mean(axis=1))


def _equal_mean(kinds: list[Mean]) -> Mean:
    return balanced_mean(*kinds) if len(kinds) == 2 else kinds[0]


def _interval(mean: Mean, least: float) -> np.ndarray:
    half = mean.error * (stdtrit(mean.design.freedom, 0.975) if mean.design.freedom >= 1 else Z)
    return np.clip([mean.value - half, mean.value + half], least, 1)


def _frequency_rows(groups: dict[str, dict[str, _Summary]], bands: int, caveat: str) -> Iterator[Row]:
    for group, kinds in groups.items():
        for kind, summary in kinds.items():
            if mean := summary.mean:
                spread = np.sqrt(np.maximum(summary.square - mean.value**2, 0))
                columns, note = np.array([mean.value, *_interval(mean, 0), spread]), caveat
            else:
                columns, note = np.full((4, bands), nan), _missing_note(kinds, kind)
            for band, values in enumerate(columns.T.tolist()):
                yield group, kind, band, *values, summary.total, summary.left_out, note


def _missing_note(kinds: dict[str, _Summary], kind: str = ALL) -> str:
    missing = [kind] if kind != ALL else [name for name, summary in kinds.items() if name != ALL and not summary.mean]
    return f"There are no explained {' or '.join(missing) + ' pairs' if missing else 'faces'}."


def _change_rows(groups: dict[str, dict[str, _Summary]]) -> Iterator[Row]:
    for group, kinds in groups.items():
        if mean := kinds[ALL].mean:
            for band, values in enumerate(zip(mean.value, *_interval(mean, -1), kinds[ALL].size, strict=True)):
                yield group, band, *values


def _mean_of_others(groups: dict[str, dict[str, _Summary]], group: str) -> Mean | None:
    """Return the mean of the other groups: each kind of row is pooled, and the kinds weigh equally."""
    kinds = [kind for kind, summary in groups[group].items() if kind != ALL and summary.mean] or [ALL]
    pooled = []
    for kind in kinds:
        means = [mean for other in groups if other not in (group, ALL) and (mean := groups[other][kind].mean)]
        if not means:
            return None
        pooled.append(pooled_mean(means, [mean.design.rows for mean in means]))
    return _equal_mean(pooled)


def _contrast(own: Mean, others: Mean) -> tuple[np.ndarray, np.ndarray]:
    """Return how many standard errors the two means lie apart, (bands,), and the same for each resample's move.

    Importances are skewed, so a small group's mean and its error tend to be low together; comparing logarithms undoes
    that. The resamples take the error as known, so Student's t is put on the normal scale to meet them. Its
    degrees of freedom are halved, as for people whose effects have an excess kurtosis of 2: with all of them the test
    fires slightly too often in simulations.
    """
    one, other = own.value + _RESOLUTION, others.value + _RESOLUTION
    deviations = own.deviations / one[:, None] - others.deviations / other[:, None]
    error = np.maximum(np.sqrt(np.mean(deviations**2, axis=1)), _RESOLUTION)
    freedom = min(own.design.freedom, others.design.freedom) / 2
    return -ndtri(stdtr(freedom, -np.abs(np.log(one / other)) / error)), np.abs(deviations) / error[:, None]


def _test_rows(groups: dict[str, dict[str, _Summary]], bands: int, caveat: str) -> Iterator[Row]:
    names = [group for group in groups if group != ALL]
    differences = {group: np.full(bands, nan) for group in names}
    notes, observed, resampled = {}, {}, []
    for group in names:
        own = groups[group][ALL].mean
        others = _mean_of_others(groups, group) if own else None
        if not own or not others:
            notes[group] = "No other group has rows to compare with." if own else _missing_note(groups[group])
            continue
        differences[group] = own.value - others.value
        if min(own.design.freedom, others.design.freedom) < 1:
            notes[group] = "There are too few people for a test."
            continue
        observed[group], scores = _contrast(own, others)
        resampled.append(scores.max(axis=0))
        notes[group] = caveat

    largest = np.max(resampled, axis=0) if resampled else np.empty(0)
    for group in names:
        for band, difference in enumerate(differences[group]):
            p_value = (1 + np.sum(largest >= observed[group][band])) / (1 + len(largest)) if group in observed else nan
            yield group, band, difference, p_value, p_value <= 0.05, notes[group]
