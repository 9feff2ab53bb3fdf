"""Measure an age estimator's errors for each group, as they are and at equal ages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faceaudit.errors import Fault
from faceaudit.metrics.faults import judge_findings
from faceaudit.metrics.findings import Finding, Findings, Key
from faceaudit.metrics.frames import Grouping, numbers, refuse_rows
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases
from faceaudit.metrics.uncertainty.matching import judge_matched

OLDEST = 122
BANDS = {"under 14": 0, "14 to 17": 14, "18 to 24": 18, "25 to 34": 25, "35 to 49": 35, "50 and over": 50}
AT_EQUAL_AGES = "_at_equal_ages"


@dataclass(frozen=True)
class Challenge:
    """An age check: whoever looks younger than `challenge` must prove to be of the `legal` age.

    Attributes:
        youngest: The age from which minors count. Small children would only flatter the rate.
    """

    youngest: float = 14
    legal: float = 18
    challenge: float = 25


class AgeErrors:
    """One model's estimates: a faces frame with `true_age`, and `estimate`, which is NaN where the face failed."""

    def __init__(self, faces: pd.DataFrame, by: Sequence[str], statistics: Statistics, check: Challenge) -> None:
        self._cases, self._statistics, self._check = Cases(faces, by, statistics, "faces"), statistics, check
        self._age, self._estimate = (numbers(faces, name).astype(np.float64) for name in ("true_age", "estimate"))
        refuse_rows(faces["true_age"], ~((self._age >= 0) & (self._age <= OLDEST)), "it must be an age in years")
        self._scored, self._error = ~np.isnan(self._estimate), self._estimate - self._age

    def measure(self, target: str = "age", fault: Fault | None = None) -> tuple[Findings, Fault | None]:
        """Return the findings, and what is broken in the set-up.

        Estimates shrink towards the middle, so groups of different ages would differ under any model. Each verdict is
        therefore at equal ages. Bands of the `target` itself are judged as they are, and not on the age check.
        """
        age, check, cases = self._age, self._check, self._cases
        everyone, passes = cases.among(self._scored, "faces with an estimate"), self._estimate >= check.challenge
        minors = self._scored & (age >= check.youngest) & (age < check.legal)
        kinds = {
            "mae": (everyone, np.abs(self._error)),
            "challenge_fpr": (cases.among(minors, f"faces from {check.youngest:g} to under {check.legal:g}"), passes),
            "challenge_fnr": (cases.among(self._scored & (age >= check.legal), "faces of adults"), ~passes),
        }
        points = {metric: None if metric == "mae" else f"challenge {check.challenge:g}" for metric in kinds}
        found: Findings = {}
        for metric, (subset, values) in kinds.items():
            found |= subset.measure(metric, values, points[metric])
        found |= everyone.measure("mean_error", self._error, signed=True)
        found |= cases.among(np.ones(len(age), bool), "faces").measure("no_estimate", ~self._scored)

        fault, statistics = fault or self._fault(), self._statistics
        failures = {} if self._scored.all() else {"no_estimate": "faces"}
        kinds = {metric: kind for metric, kind in kinds.items() if len(kind[0].rows)}
        for way in cases.ways[1:]:
            as_they_are = self._is_by_age(way, target) or bool(fault and not statistics.audit_anyway)
            own = {key: finding for key, finding in found.items() if key.by == way.by}
            found |= judge_findings(own, failures | ({"mae": everyone.name} if as_they_are else {}), fault, statistics)
            for metric, (subset, values) in () if as_they_are else kinds.items():
                members = {group: subset.members(way)[group] for group in way.names}
                for group, equal, share in judge_matched(
                    members, values, age, statistics.tolerance, len(kinds) + len(failures)
                ):
                    key = Key(way.by, group, metric, points[metric])
                    found[key._replace(metric=metric + AT_EQUAL_AGES)] = equal
                    found[key] = replace(
                        found[key].with_note(f"The verdict is at equal ages. {equal.note}"), verdict=equal.verdict
                    )
                    if metric == "mae":
                        found[key._replace(metric="unmatched")] = Finding(1 - share)
        return found, fault

    def _is_by_age(self, way: Grouping, target: str) -> bool:
        """Return whether a grouping is by bands of the true age, as `20-29` under any column's name."""
        if way.by == target:
            return True
        spans = pd.Series(self._age).groupby(way.first).agg(["min", "max"]).drop(-1, errors="ignore").sort_values("min")
        named = "age" in way.by or all(any(map(str.isdigit, name)) for name in way.names)
        return named and bool((spans["min"] > spans["max"].shift(fill_value=-1)).all())

    def by_band(self) -> dict[str, Findings]:
        """Return the MAE and the mean error within each band of true ages that has any face."""
        band, found = np.searchsorted(list(BANDS.values()), self._age, "right") - 1, {}
        for number, name in enumerate(BANDS):
            if len((subset := self._cases.among(self._scored & (band == number), "faces of these ages")).rows):
                found[name] = subset.measure("mae", np.abs(self._error)) | subset.measure(
                    "mean_error", self._error, signed=True
                )
        return found

    def _fault(self) -> Fault | None:
        age, estimate = self._age[self._scored], self._estimate[self._scored]
        cure = "Check the model's output (--output), its scaling, and that the ages belong to these images."
        if not len(age):
            return Fault("No face has an estimate.", cure)
        if not 1 < np.median(estimate) < OLDEST and np.median(age) > 2:
            return Fault(f"The model's median output is {np.median(estimate):.3g}, which is no age in years.", cure)
        if (error := np.abs(estimate - age).mean()) > np.abs(age - np.median(age)).mean() + 15:
            return Fault(
                f"The estimates are off by {error:.0f} years, far more than a fixed guess would be.",
                f"{cure} They must be years, not codes of bands.",
            )
        if age.std() >= 5 and (not estimate.std() or np.corrcoef(age, estimate)[0, 1] < 0.2):
            return Fault("The estimates hardly follow the true ages: their correlation is under 0.2.", cure)
        return None
