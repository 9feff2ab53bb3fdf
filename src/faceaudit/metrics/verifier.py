"""Compute the measures of one verification model, for each grouping."""

from collections.abc import Sequence
from itertools import repeat
from math import nan
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from faceaudit.errors import Fault, UserError
from faceaudit.metrics.accuracy import assign_folds, cross_validated_error
from faceaudit.metrics.curves import Curve, Scores, Threshold, threshold_at
from faceaudit.metrics.disparities import (
    GroupErrors,
    accuracy_measures,
    left_out_note,
    max_over_min,
    std,
    threshold_measures,
)
from faceaudit.metrics.faults import judge_findings, verification_fault
from faceaudit.metrics.findings import (
    Finding,
    Findings,
    face_shares,
    keyed_accuracies,
    keyed_by_group,
    keyed_by_metric,
    with_caveat,
)
from faceaudit.metrics.frames import (
    ALL,
    Grouping,
    check_frame,
    flags,
    groupings,
    numbers,
    refuse_rows,
    split_by_code,
)
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases
from faceaudit.metrics.uncertainty.resampling import People, pooled_mean

_JUDGED = {"fmr": "impostor pairs", "fnmr": "genuine pairs", "accuracy": "pairs of both kinds"}
_FMRS, _FALSE_MATCHES_FOR_POWER = (0.001, 0.01, 0.1), 30
_NO_THRESHOLD = "There are no scored impostor pairs to fit the threshold on; give a threshold."


class VerifierAudit:
    """One model's findings and, with `extras`, its rows of the other tables."""

    def __init__(
        self,
        pairs: pd.DataFrame,
        faces: pd.DataFrame | None,
        by: str | Sequence[str],
        statistics: Statistics,
        fmr: float | None,
        fault: Fault | None,
        *,
        extras: bool,
    ) -> None:
        check_frame(pairs, "pairs")
        self._statistics, self._extras = statistics, extras
        self._scores, genuine = numbers(pairs, "score"), flags(pairs, "genuine")
        self._mirrored = _mirrored_scores(pairs, self._scores)
        ways = groupings(pairs, by)
        self._people = People(pairs, statistics)
        # Pairs without identities are dealt into folds in this order, in which ties must not depend on the processor.
        order = np.argsort(self._scores, stable=self._people.anonymous).astype(np.int32)
        self._folds = assign_folds(pairs, self._people, np.concatenate([order[genuine[order]], order[~genuine[order]]]))
        for_rates, for_accuracy = (
            order[flags(pairs, use)[order]] if use in pairs else order for use in ("for_rates", "for_accuracy")
        )
        self._genuine, self._impostor = for_rates[genuine[for_rates]], for_rates[~genuine[for_rates]]
        self._listed = None
        if not np.array_equal(for_rates, for_accuracy):
            self._listed = for_accuracy[genuine[for_accuracy]], for_accuracy[~genuine[for_accuracy]]
        del order, for_rates, for_accuracy

        self.fmr = statistics.fmr or fmr or fmr_with_power(ways, self._impostor)
        given = statistics.threshold
        self._point = f"FMR {self.fmr:g}" if given is None else f"threshold {given:.10g}"
        self._threshold = None if given is None else Threshold(self._scores.dtype.type(given))
        self._reported = Finding(note=_NO_THRESHOLD) if given is None else Finding(given)

        self.det: list[tuple[Any, ...]] = []
        self.cross_group: list[tuple[Any, ...]] = []
        self.even_model: list[tuple[Any, ...]] = []
        found: Findings = {}
        for grouping, failures in zip(ways, _detection_failures(faces, ways, statistics), strict=True):
            found |= with_caveat(self._measure(grouping), self._people.caveat("pairs")) | failures
        self.fault = fault or verification_fault(found, self._point, statistics)
        self.findings = judge_findings(found, _JUDGED, self.fault, statistics)

    def _measure(self, grouping: Grouping) -> Findings:
        by, curves = grouping.by, self._curves(grouping, self._genuine, self._impostor)
        if by == ALL and self._threshold is None and len(curves[ALL].impostor):
            self._fit(curves[ALL])
        found = self._accuracy(by, self._curves(grouping, *self._listed) if self._listed else curves)
        found |= self._at_threshold(grouping, curves)
        found |= keyed_by_group(by, "eer", {group: curve.eer() for group, curve in curves.items()})
        found |= keyed_by_group(by, "auc", {group: curve.auc() for group, curve in curves.items()})
        for fmr in self._statistics.tar_at:
            tars = {group: curve.tar(fmr) for group, curve in curves.items()}
            found |= keyed_by_group(by, "tar", tars, f"FMR {fmr:g}")
        for group, curve in curves.items():
            if self._extras and not curve.missing_note:
                self.det += zip(repeat(by), repeat(group), *(points.tolist() for points in curve.det()))
        return found

    def _curves(self, grouping: Grouping, genuine_rows: np.ndarray, impostor_rows: np.ndarray) -> dict[str, Curve]:
        genuine, impostor = grouping.members(genuine_rows), grouping.members(impostor_rows)
        return {
            group: Curve(self._scores_of(genuine[group], group, True), self._scores_of(impostor[group], group, False))
            for group in genuine
        }

    def _scores_of(self, rows: np.ndarray, group: str, genuine: bool) -> Scores:
        return Scores(self._people, self._scores, rows, group, genuine=genuine)

    def _fit(self, curve: Curve) -> None:
        """Fit the threshold for all groups. Its interval runs between those at which the FMR reaches its own limits."""
        self._threshold, fmr = curve.fit(self.fmr), self.fmr
        achieved = curve.impostor.error_rate(self._threshold)
        low, high = curve.threshold_at(np.array([max(achieved.high, fmr), fmr - (achieved.value - achieved.low)]))
        note = curve.threshold_warning(fmr)
        self._reported = Finding(float(self._threshold.value), float(low), nan if note else float(high), note=note)
        if self._statistics.fmr is None:
            chosen = f"The FMR of {fmr:g} was chosen from the numbers of impostor pairs."
            self._reported = self._reported.with_note(chosen)

    def _accuracy(self, by: str, curves: dict[str, Curve]) -> Findings:
        both = {
            group: cross_validated_error(curve, self._mirrored, self._folds)
            for group, curve in curves.items()
            if group != ALL or by == ALL
        }
        errors, with_failures = ({group: pair[side] for group, pair in both.items()} for side in (0, 1))
        across = {}
        if by != ALL:
            groups = GroupErrors(errors, self._statistics)
            errors[ALL], across = _mean_error(groups), accuracy_measures(groups)
            with_failures[ALL] = _mean_error(GroupErrors(with_failures, self._statistics))
            for metric, measure in (("std", std), ("ser", max_over_min)):
                self.even_model.append((by, metric, *groups.even_model(measure)))
        found = keyed_accuracies(by, "accuracy", errors)
        found |= keyed_by_metric(by, across)
        return found | keyed_accuracies(by, "accuracy_with_failures", with_failures)

    def _at_threshold(self, grouping: Grouping, curves: dict[str, Curve]) -> Findings:
        by, threshold = grouping.by, self._threshold
        names = ("fmr", "fnmr", "fmr_with_failures", "fnmr_with_failures")
        rates = {name: dict.fromkeys(curves, self._reported) for name in names}
        if threshold:
            for group, curve in curves.items():
                for name, kind in (("fmr", curve.impostor), ("fnmr", curve.genuine)):
                    rates[name][group] = kind.error_rate(threshold)
                    rates[f"{name}_with_failures"][group] = (
                        kind.error_rate_with_failures(threshold) if len(kind.failed) else rates[name][group]
                    )
            if self._extras and by != ALL:
                self._cross_group(grouping, threshold, rates["fmr"])

        found = keyed_by_group(by, "threshold", {ALL: self._reported}, self._point)
        for name in names:
            found |= keyed_by_group(by, name, rates[name], self._point)
        if by != ALL:
            fmr, fnmr = GroupErrors(rates["fmr"], self._statistics), GroupErrors(rates["fnmr"], self._statistics)
            found |= keyed_by_metric(by, threshold_measures(fmr, fnmr), self._point)
        return found

    def _cross_group(self, grouping: Grouping, threshold: Threshold, within: dict[str, Finding]) -> None:
        count = len(grouping.names)
        first, second = grouping.first[self._impostor], grouping.second[self._impostor]
        low, high = np.minimum(first, second), np.maximum(first, second)
        crossing = (low >= 0) & (low != high)
        codes, keys = pd.factorize(low[crossing].astype(np.int32) * count + high[crossing])
        # There may be a cell for every two groups, so none keeps its resamples.
        numbers_of = attrgetter("value", "low", "high", "errors", "total")
        cells = {(code, code): numbers_of(within[group]) for code, group in enumerate(grouping.names)}
        for key, rows in zip(keys, split_by_code(codes, self._impostor[crossing], len(keys)), strict=True):
            a, b = divmod(int(key), count)
            cells[a, b] = cells[b, a] = numbers_of(self._scores_of(rows, ALL, False).error_rate(threshold))
        self.cross_group += [
            (grouping.by, grouping.names[a], grouping.names[b], *cell)
            for (a, b), cell in sorted(cells.items())
            if cell[-1]
        ]


def _mirrored_scores(pairs: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    if "score_mirrored" not in pairs or pairs["score_mirrored"].isna().all():
        return scores
    mirrored = numbers(pairs, "score_mirrored")
    refuse_rows(pairs["score_mirrored"], np.isnan(mirrored) & ~np.isnan(scores), "give it wherever there is a score")
    return mirrored


def _mean_error(groups: GroupErrors) -> Finding:
    if not groups.rates:
        return Finding(note="No group has a value.")
    mean = pooled_mean([rate.mean for rate in groups.rates.values()], [1.0] * len(groups.rates))
    return Finding.from_mean(mean).with_note(left_out_note(groups))


def audited_threshold(cases: Cases, scores: np.ndarray, genuine: np.ndarray, statistics: Statistics) -> tuple[Any, str]:
    """Return the threshold at which some pairs are audited, in the scores' type, and its operating point."""
    if statistics.threshold is not None:
        return scores.dtype.type(statistics.threshold), f"threshold {statistics.threshold:.10g}"
    fmr, impostors = (
        statistics.fmr or fmr_with_power(cases.ways, np.flatnonzero(~genuine)),
        scores[~genuine & ~np.isnan(scores)],
    )
    if not len(impostors):
        raise UserError(_NO_THRESHOLD)
    return threshold_at(fmr, np.sort(impostors), np.sort(scores[genuine & ~np.isnan(scores)])), f"FMR {fmr:g}"


def fmr_with_power(ways: list[Grouping], impostors: np.ndarray, usual: Sequence[float] = _FMRS) -> float:
    """Return the lowest of the usual FMRs at which the median group expects enough false matches to be judged."""
    counts = [count for way in ways[1:] for count in np.bincount(way.codes[impostors] + 1)[1:] if count]
    median = np.median(counts or [len(impostors)])
    return next((fmr for fmr in usual if fmr * median >= _FALSE_MATCHES_FOR_POWER), usual[-1])


def _detection_failures(faces: pd.DataFrame | None, ways: list[Grouping], statistics: Statistics) -> list[Findings]:
    """Return `failure_to_detect` for each grouping of the pairs."""
    if faces is None:
        unknown = Finding(note="It needs a table of the faces; the rates with failures count pairs without a score.")
        return [keyed_by_group(way.by, "failure_to_detect", dict.fromkeys([*way.names, ALL], unknown)) for way in ways]
    check_frame(faces, "faces")
    failed, people = flags(faces, "failed"), People(faces, statistics)
    ways = groupings(faces, [way.by for way in ways[1:]])
    return [with_caveat(face_shares(faces, failed, people, way), people.caveat("faces")) for way in ways]
