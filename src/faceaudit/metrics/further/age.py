"""Measure an age estimator's errors for each group, as they are and at equal ages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faceaudit.errors import Fault
from faceaudit.metrics.faults import judge_findings
from faceaudit.metrics.findings import Findings
from faceaudit.metrics.frames import numbers, refuse_rows
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases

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

    def measure(self, by_age: Collection[str] = (), fault: Fault | None = None) -> tuple[Findings, Fault | None]:
        """Return the findings, and what is broken in the set-up.

        Estimates shrink towards the middle, so groups of different ages would differ under any model. Each verdict is
        therefore on the groups at equal ages, but for the groupings `by_age`, which divide by age themselves.
        """
        age, check, cases = self._age, self._check, self._cases
        everyone, passes = cases.among(self._scored, "faces with an estimate"), self._estimate >= check.challenge
        minors = self._scored & (age >= check.youngest) & (age < check.legal)
        kinds = {
            "mae": (everyone, np.abs(self._error)),
            "challenge_fpr": (cases.among(minors, f"faces from {check.youngest:g} to under {check.legal:g}"), passes),
            "challenge_fnr": (cases.among(self._scored & (age >= check.legal), "faces of adults"), ~passes),
        }
        found = everyone.measure("mae", kinds["mae"][1]) | everyone.measure("mean_error", self._error, signed=True)
        found |= cases.among(np.ones(len(age), bool), "faces").measure("no_estimate", ~self._scored)
        judged = {} if self._scored.all() else {"no_estimate": "faces"}
        equal: Findings = {}
        for metric, (subset, values) in kinds.items():
            point = None if metric == "mae" else f"challenge {check.challenge:g}"
            found |= subset.measure(metric, values, point)
            if len(subset.rows):
                judged[metric] = subset.name
                matched = subset.measure_matched(metric, values, subset.strata(age), point)
                equal |= {
                    key: each for key, each in matched.items() if key.by not in by_age and metric in (key.metric, "mae")
                }

        fault = fault or self._fault()
        for key, verdict in judge_findings(found | equal, judged, fault, self._statistics).items():
            if key not in equal or key not in found:
                found[key] = verdict
                continue
            found[key._replace(metric=key.metric + AT_EQUAL_AGES)] = verdict
            note = f"{found[key].note} {verdict.note.removeprefix(equal[key].note)} The verdict is at equal ages."
            found[key] = replace(found[key], verdict=verdict.verdict, note=" ".join(note.split()))
        return found, fault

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
        if age.std() >= 5 and (not estimate.std() or np.corrcoef(age, estimate)[0, 1] < 0.2):
            return Fault("The estimates hardly follow the true ages: their correlation is under 0.2.", cure)
        return None
