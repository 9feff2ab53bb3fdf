"""Measure what corrupted probes cost each group at the clean threshold, and judge who is the more fragile.

A group whose clean scores lie nearer to the threshold loses more matches to the same damage. That gap is the clean
audit's to report, so the verdict here is on the matches that a group would lose if it started from everybody's scores.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import Finding, Findings, Key, Verdict
from faceaudit.metrics.frames import ALL, Grouping, flags, numbers
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases
from faceaudit.metrics.uncertainty.rates import difference_interval
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, with_verdicts

LOST = "matches_lost"
JUDGED = {LOST: "genuine pairs that match when clean"}
NO_SCORE = "The model gave some corrupted faces no output, and their pairs count as rejected."
MOST = 0.5
"""Where more than this share of the matches is lost, there is little room left for one group to lose more."""


class Robustness:
    """One model's clean pairs, at the threshold and operating `point` of its audit.

    Attributes:
        clean: Both errors of each group. A failed genuine pair counts as rejected.
    """

    def __init__(
        self, pairs: pd.DataFrame, by: Sequence[str], statistics: Statistics, threshold: float, point: str | None
    ) -> None:
        cases, genuine = Cases(pairs, by, statistics, "pairs"), flags(pairs, "genuine")
        self._scores, self._point, self._tolerance = numbers(pairs, "score"), point, statistics.tolerance
        self._threshold = self._scores.dtype.type(threshold)
        self._genuine = cases.among(genuine, "genuine pairs")
        self._impostor = cases.among(~genuine & ~np.isnan(self._scores), "scored impostor pairs")
        self._matches = cases.among(genuine & (self._scores >= self._threshold), JUDGED[LOST])
        self._starts = {way.by: self._start(way) for way in cases.ways}
        self.clean = self._errors(self._scores)

    def measure(self, scores: np.ndarray) -> Findings:
        """Return both errors under one condition, their paired changes, and the matches lost from equal scores."""
        found, failed = self._errors(scores), bool((np.isnan(scores) > np.isnan(self._scores)).any())
        for key, now in list(found.items()):
            found[key._replace(metric=f"{key.metric}_change")] = _change(now, self.clean[key])
            found[key] = now.with_note(NO_SCORE * failed)
        for by, (spread, lift) in self._starts.items():
            # A corrupted score follows its clean one by the slope that the pairs show within their groups.
            slope = 1 + np.nansum(spread * (scores - self._scores)) / max(spread @ spread, 1e-30)
            found |= self._matches.measure(LOST, ~(scores + slope * lift >= self._threshold), self._point, by=[by])
        return found

    def judge(self, found: Findings, conditions: int) -> Findings:
        """Return one condition's findings with verdicts, less those that would mislead."""
        found = with_verdicts(found, JUDGED, self._tolerance, conditions)
        for key, finding in found.items():
            if finding.verdict.name and (reason := _no_verdict(found, key)):
                found[key] = replace(finding, verdict=Verdict(), note=f"No verdict is given. {reason}")
        return found

    def _errors(self, scores: np.ndarray) -> Findings:
        matched = scores >= self._threshold
        return self._genuine.measure("fnmr", ~matched, self._point) | self._impostor.measure(
            "fmr", matched, self._point
        )

    def _start(self, way: Grouping) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each clean match lies from its group's mean, and from the score of its rank in all groups."""
        members, (spread, lift) = way.members(self._matches.rows), np.zeros((2, len(self._scores)))
        everybody = np.sort(self._scores[members.pop(ALL)])
        for rows in filter(len, members.values()):
            own = self._scores[rows].astype(float)
            places = (pd.Series(own).rank().to_numpy() - 0.5) / len(own) * len(everybody)
            spread[rows], lift[rows] = own - own.mean(), everybody[places.astype(int)] - own
        return spread, lift


def _change(now: Finding, clean: Finding) -> Finding:
    if not now.rate or not clean.rate:
        return now
    return Finding(now.value - clean.value, *difference_interval(now.rate, clean.rate), note=now.note)


def _no_verdict(found: Findings, key: Key) -> str:
    """Return why a group's verdict on its lost matches would say nothing, or the wrong thing."""
    own, everybody = found[key], found[key._replace(group=ALL)]
    if own.verdict.name == EXCEEDS:
        change = key._replace(metric="fnmr_change")
        other = found.get(change._replace(group=own.verdict.reference or ALL), found[change._replace(group=ALL)])
        return "Its higher clean scores make up for what it loses." * (found[change].value <= other.value)
    if not everybody.errors:
        return "No group loses a match."
    return "Most matches are lost, in the other groups too." * (min(own.value, everybody.value) > MOST)
