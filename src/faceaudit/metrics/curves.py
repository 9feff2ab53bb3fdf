"""Compute error rates as functions of the threshold, and read measures off those curves."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from faceaudit.metrics.findings import Finding
from faceaudit.metrics.uncertainty.resampling import People, Sample, balanced_mean

_FEW_FALSE_MATCHES = 5
_DET_POINTS = 150  # from each of the two tails


@dataclass(frozen=True)
class Threshold:
    """A threshold in the scores' own type, and what it becomes in each resample if it was fitted."""

    value: Any
    refitted: np.ndarray | None = None


class Scores:
    """The genuine or the impostor pairs of one group.

    Attributes:
        rows, values: The positions and the scores of the pairs that have a score, in ascending order of it.
        failed: The positions of the pairs that have none.
    """

    def __init__(self, people: People, scores: np.ndarray, rows: np.ndarray, group: str, *, genuine: bool) -> None:
        """Take `rows` in ascending order of `scores`, with NaN last."""
        values = scores[rows]
        scored = len(rows) - np.count_nonzero(np.isnan(values))
        self.rows, self.failed, self.values = rows[:scored], rows[scored:], values[:scored]
        self.genuine = genuine
        self.name = "genuine pairs" if genuine else "impostor pairs"
        self._people, self._group = people, group

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sample(self) -> Sample:
        """The scored pairs, ready to be resampled."""
        return Sample(self._people, self.rows, self._group)

    def count_errors(self, thresholds: Any) -> Any:
        """Return the number of errors at each threshold."""
        rejected = np.searchsorted(self.values, thresholds)
        return rejected if self.genuine else len(self) - rejected

    def wrong(self, threshold: Any) -> np.ndarray:
        """Return which scored pairs are errors at one threshold."""
        return self.values < threshold if self.genuine else self.values >= threshold

    def error_rate(self, threshold: Threshold) -> Finding:
        """Return the FNMR or FMR of the scored pairs."""
        if not len(self):
            return Finding.empty(f"scored {self.name}" if len(self.failed) else self.name)
        return Finding.from_errors(self.sample, self.wrong(threshold.value), self._refit_shift(threshold) / len(self))

    def error_rate_with_failures(self, threshold: Threshold) -> Finding:
        """Return the FNMR or FMR of all pairs, where a pair with a failed face is rejected."""
        sample, wrong = self.with_failures(self.wrong(threshold.value))
        return Finding.from_errors(sample, wrong, self._refit_shift(threshold) / sample.size)

    def with_failures(self, wrong: np.ndarray) -> tuple[Sample, np.ndarray]:
        """Return all pairs and their errors, given those of the scored pairs. A failed pair is rejected."""
        sample = Sample(self._people, np.concatenate([self.rows, self.failed]), self._group)
        return sample, np.concatenate([wrong, np.full(len(self.failed), self.genuine)])

    def _refit_shift(self, threshold: Threshold) -> Any:
        if threshold.refitted is None:
            return 0.0
        return self.count_errors(threshold.refitted) - self.count_errors(threshold.value)


@dataclass(frozen=True)
class Curve:
    """The trade-off between false matches and false non-matches in one group."""

    genuine: Scores
    impostor: Scores

    @property
    def missing_note(self) -> str:
        """A note on which scored pairs are missing, or empty text if there is a curve."""
        missing = [kind.name for kind in (self.genuine, self.impostor) if not len(kind)]
        return f"There are no scored {' or '.join(missing)}." if missing else ""

    def threshold_at(self, fmr: Any) -> Any:
        """Return the thresholds that accept as many pairs as they can without exceeding `fmr`."""
        return threshold_at(fmr, self.impostor.values, self.genuine.values)

    def fit(self, fmr: float) -> Threshold:
        """Return the threshold for an FMR, fitted on the observed pairs and in every resample.

        Near the threshold, a resample's FMR curve is the observed one moved up or down by that resample's deviation.
        Its threshold is where the moved curve meets the target (Woodruff, 1952).
        """
        value = self.threshold_at(fmr)
        deviations = self.impostor.sample.mean(self.impostor.wrong(value)).deviations
        return Threshold(value, self.threshold_at(fmr - deviations))

    def threshold_warning(self, fmr: float) -> str:
        """Return a warning if the impostor pairs are too few to place a threshold at `fmr` firmly, else empty text."""
        if self._allowed(fmr) >= _FEW_FALSE_MATCHES:
            return ""
        return (
            f"The impostor pairs ({len(self.impostor):,}) are too few to place an FMR of {fmr:g} firmly, "
            f"which takes {_FEW_FALSE_MATCHES / fmr:,.0f}; the true threshold may be higher."
        )

    def tar(self, fmr: float) -> Finding:
        """Return the true accept rate at this group's own threshold for an FMR."""
        if self.missing_note:
            return Finding(note=self.missing_note)
        if not self._allowed(fmr):
            return Finding(
                note=f"An FMR of {fmr:g} takes at least {np.ceil(1 / fmr):,.0f} impostor pairs, "
                f"and there are {len(self.impostor):,}."
            )
        return self.genuine.error_rate(self.fit(fmr)).complement().with_note(self.threshold_warning(fmr))

    def eer(self) -> Finding:
        """Return the equal error rate: the mean of FMR and FNMR on the better side of their crossing (FVC2000)."""
        if self.missing_note:
            return Finding(note=self.missing_note)
        points = [self._det_thresholds(), np.full(1, np.inf, self.genuine.values.dtype)]
        for values in (self.genuine.values, self.impostor.values):
            crossing = bisect_left(values, 0, key=lambda threshold: -np.subtract(*self._rates(threshold)))
            points.append(values[max(crossing - 1, 0) : crossing + 1])
        thresholds = np.unique(np.concatenate(points))
        fmr, fnmr = self._rates(thresholds)
        lead, level = fnmr - fmr, (fnmr + fmr) / 2
        best = int(np.searchsorted(lead, 0))
        if lead[best] > 0 and level[best - 1] <= level[best]:
            best -= 1
        rejected, accepted = (kind.sample.mean(kind.wrong(thresholds[best])) for kind in (self.genuine, self.impostor))
        mean = balanced_mean(rejected, accepted)
        crossings = np.interp(np.append(accepted.deviations - rejected.deviations, 0), lead, level)
        return Finding.from_mean(mean.with_deviations(mean.deviations + crossings[:-1] - crossings[-1]))

    def auc(self) -> Finding:
        """Return the area under the ROC curve, resampled through each pair's placement (DeLong et al., 1988)."""
        if self.missing_note:
            return Finding(note=self.missing_note)
        genuine, impostor = self.genuine, self.impostor
        mean = balanced_mean(
            genuine.sample.mean(placements(genuine.values, impostor.values)),
            impostor.sample.mean(1 - placements(impostor.values, genuine.values)),
        )
        found = Finding.from_mean(replace(mean, error=2 * mean.error))
        note = "Impostors outscore genuine pairs: are the scores distances?"
        return found.with_note(note) if found.high < 0.5 else found

    def det(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return thresholds, FMRs and FNMRs along the curve, evenly spaced on logarithmic axes."""
        thresholds = self._det_thresholds()
        return thresholds, *self._rates(thresholds)

    def _det_thresholds(self) -> np.ndarray:
        tails = self.genuine.values, self.impostor.values[::-1]
        ranks = (np.geomspace(1, len(tail), _DET_POINTS).round().astype(int) - 1 for tail in tails)
        return np.union1d(*(tail[rank] for tail, rank in zip(tails, ranks, strict=True)))

    def _rates(self, thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fmr, fnmr = (kind.count_errors(thresholds) / len(kind) for kind in (self.impostor, self.genuine))
        return fmr, fnmr

    def _allowed(self, fmr: Any) -> Any:
        return allowed_matches(fmr, len(self.impostor))


def allowed_matches(fmr: Any, impostors: int) -> Any:
    """Return how many of so many impostor pairs may match at an FMR."""
    return np.floor(fmr * impostors + 1e-6).astype(np.int64)  # 0.29 * 100 is 28.999999999999996


def threshold_at(fmr: Any, impostors: np.ndarray, *others: np.ndarray, among: int | None = None) -> Any:
    """Return the thresholds that accept as many pairs as they can without exceeding `fmr`, given ascending scores.

    Each lies midway between the highest impostor score that must be rejected and the next score above it.

    Args:
        among: The number of all impostor pairs, if only the highest scores are given.
    """
    place = len(impostors) - 1 - allowed_matches(fmr, among or len(impostors))
    rejected = impostors[np.clip(place, 0, len(impostors) - 1)]
    return threshold_between(rejected, np.min([_next_above(kind, rejected) for kind in (impostors, *others)], axis=0))


def placements(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Return the share of `ascending` that lies below each of the `values`, which ascend too. A tie counts half."""
    if len(values) <= len(ascending):
        below = np.searchsorted(ascending, values) + np.searchsorted(ascending, values, "right")
    else:  # The fewer are looked up among the more.
        steps = np.sort(np.concatenate([np.searchsorted(values, ascending, side) for side in ("left", "right")]))
        below = np.repeat(np.arange(len(steps) + 1, dtype=np.float64), np.diff(steps, prepend=0, append=len(values)))
    return below / (2 * len(ascending))


def threshold_between(rejected: Any, accepted: Any) -> Any:
    """Return a threshold above `rejected` and not above `accepted`: midway, unless one of them is infinite."""
    least = np.nextafter(rejected, np.full_like(rejected, np.inf))
    middle = np.where(np.isinf(rejected), accepted, np.where(np.isinf(accepted), least, rejected / 2 + accepted / 2))
    return np.maximum(middle, least)


def _next_above(ascending: np.ndarray, values: Any) -> Any:
    if not len(ascending):
        return np.full_like(values, np.inf)
    position = np.searchsorted(ascending, values, "right")
    return np.where(position < len(ascending), ascending[np.minimum(position, len(ascending) - 1)], np.inf)
