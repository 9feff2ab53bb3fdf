"""Even out false matches between groups by other thresholds, and measure the result on people who did not set them.

Every method ends in a threshold for each class of faces: a group, or a cluster of embeddings. A pair matches from the
mean of its two faces' thresholds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faceaudit.errors import UserError
from faceaudit.metrics.curves import allowed_matches, threshold_at
from faceaudit.metrics.findings import Findings
from faceaudit.metrics.frames import ALL, Grouping, flags, numbers, rated, split_by_code
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases
from faceaudit.metrics.uncertainty.verdicts import with_verdicts
from faceaudit.metrics.verifier import audited_threshold, fmr_with_power
from faceaudit.models.outputs import unit

FOLDS = 5
_FALSE_MATCHES = 5  # that a group must expect at the target, to get a threshold of its own
_PEOPLE, _PAIRS = 5, 100  # that a class needs for the mean and spread of its impostor scores
_PEOPLE_PER_CLUSTER, _MOST_CLUSTERS, _MOST_CLUSTERED = 50, 20, 20_000
_JUDGED = {"fmr": "impostor pairs", "fnmr": "genuine pairs"}

Folds = tuple[int, ...]
"""The folds whose people a fit must not see."""


class Method(NamedTuple):
    """A way to set thresholds, and the grouping that it is fitted to, if any."""

    name: str
    by: str = ALL


@dataclass(frozen=True)
class Rule:
    """A threshold for each class, and last the one for a face in none.

    Attributes:
        first, second: The class of each pair's two faces, or -1.
        centres: For clusters, their unit vectors.
    """

    thresholds: np.ndarray
    first: np.ndarray | None = None
    second: np.ndarray | None = None
    centres: np.ndarray | None = None

    def for_pairs(self, rows: np.ndarray) -> Any:
        """Return the thresholds of some pairs."""
        if self.first is None or self.second is None:
            return self.thresholds[-1]
        return (self.thresholds[self.first[rows]] + self.thresholds[self.second[rows]]) / 2


class Mitigation:
    """One model's pairs, and the methods that can be tried on them.

    Args:
        embeddings: One for each face, NaN where it failed. The pairs name its rows as `a` and `b`.
        fmr: The target. By default that of the audit, or the one that its given threshold has.
    """

    def __init__(
        self,
        pairs: pd.DataFrame,
        by: Sequence[str],
        statistics: Statistics,
        embeddings: np.ndarray | None = None,
        fmr: float | None = None,
    ) -> None:
        pairs = rated(pairs)
        self._cases, self._statistics = Cases(pairs, by, statistics, "pairs"), statistics
        self._scores, genuine = numbers(pairs, "score"), flags(pairs, "genuine")
        self._genuine = self._cases.among(genuine, "genuine pairs")
        self._impostor = self._cases.among(~genuine & ~np.isnan(self._scores), "scored impostor pairs")
        people = self._cases.people
        self._own, self._point = audited_threshold(self._cases, self._scores, genuine, statistics)
        self.fmr = fmr or self._target()

        self._fold = np.random.default_rng(statistics.seed).permutation(len(people.blocks)).astype(np.int32) % FOLDS
        bits = (1 << self._fold).astype(np.int8)
        couples = bits.take(people.first) | bits.take(people.second)
        self._couples = {
            tuple(fold for fold in range(FOLDS) if couple >> fold & 1): rows
            for couple, rows in enumerate(split_by_code(couples, np.arange(len(pairs)), 1 << FOLDS))
            if len(rows)
        }
        # A bit for each fold of a pair's people, and one more if it is no scored impostor pair.
        self._marks = couples | (genuine | np.isnan(self._scores)).astype(np.int8) << FOLDS
        impostors = (np.sort(self._scores[rows[self._marks[rows] < 1 << FOLDS]]) for rows in self._couples.values())
        # Whichever folds are left out, more pairs reach this score than the target allows.
        self._high = min(
            (own[-1 - min(allowed_matches(self.fmr, len(own)), len(own) - 1)] for own in impostors if len(own)),
            default=0,
        )
        self.methods: dict[Method, Callable[[Folds], Rule]] = {Method("none"): self._unchanged}
        for way in self._cases.ways[1:]:
            members = [self._impostor.members(way)[group].rows for group in way.names]
            enough = [rows if len(rows) * self.fmr >= _FALSE_MATCHES else rows[:0] for rows in members]
            if any(map(len, enough)):
                own = cache(partial(self._by_group, way, [(self._scores[rows], self._marks[rows]) for rows in enough]))
                self.methods[Method("common_threshold", way.by)] = partial(self._strictest, own)
                self.methods[Method("group_thresholds", way.by)] = own
            self.methods[Method("normalisation", way.by)] = partial(
                self._normalised, way.first, way.second, len(way.names)
            )
        if embeddings is not None and not people.unknown and len(people.blocks) >= 2 * _PEOPLE_PER_CLUSTER:
            from scipy.sparse import csr_array

            self._faces = pairs["a"].to_numpy(np.intp), pairs["b"].to_numpy(np.intp)
            self._directions = unit(embeddings)
            self._directions[np.isnan(self._directions[:, 0])] = 0
            owner = np.full(len(embeddings), -1)
            owner[self._faces[0]], owner[self._faces[1]] = people.first, people.second
            faces = np.flatnonzero(owner >= 0)
            owns = csr_array((np.ones(len(faces), np.float32), (owner[faces], faces)), (len(people.blocks), len(owner)))
            self._portraits = (owns @ self._directions).astype(np.float32, copy=False)
            self.methods[Method("cluster_normalisation")] = self._by_cluster

    def held_out(self, method: Method) -> np.ndarray:
        """Return whether each pair matches, by a rule that was fitted without the folds of its two people."""
        matched = np.zeros(len(self._scores), bool)
        for folds, rows in self._couples.items():
            rule = self.methods[method](folds)
            rows = rows[self._scores[rows] >= rule.thresholds.min()]
            matched[rows] = self._scores[rows] >= rule.for_pairs(rows)
        return matched

    def measure(self, method: Method) -> Findings:
        """Return both held-out errors of each group, with verdicts. A failed genuine pair counts as rejected."""
        matched, by = self.held_out(method), () if method.by == ALL else (ALL, method.by)
        point = self._point if method.name == "none" else f"FMR {self.fmr:g}"
        found = self._impostor.measure("fmr", matched, point, by=by) | self._genuine.measure(
            "fnmr", ~matched, point, by=by
        )
        return with_verdicts(found, _JUDGED, self._statistics.tolerance)

    def deployed(self, method: Method) -> Iterator[tuple[str, float, np.ndarray | None]]:
        """Yield each class's name, threshold and centre, fitted on all people. The class `all` is for other faces."""
        rule = self.methods[method](())
        names = next(way.names for way in self._cases.ways if way.by == method.by)
        for number, threshold in enumerate(rule.thresholds[:-1]):
            centre = None if rule.centres is None else rule.centres[number]
            yield names[number] if centre is None else f"cluster {number}", float(threshold), centre
        yield ALL, float(rule.thresholds[-1]), None

    def _target(self) -> float:
        impostors = self._impostor.rows
        if self._statistics.threshold is not None:
            accepted = max((self._scores[impostors] >= self._own).sum(), 1)
            return float(f"{accepted / max(len(impostors), 1):.2g}")
        return self._statistics.fmr or fmr_with_power(self._cases.ways, impostors)

    def _unchanged(self, folds: Folds) -> Rule:
        return Rule(np.array([self._own]))

    def _without(self, folds: Folds) -> np.ndarray:
        """Return which pairs are scored impostors with nobody in the folds, or refuse to leave none at all."""
        if not (left := _outside(folds, self._marks)).any():
            raise UserError("mitigation is fitted on some people and measured on others, and there are too few")
        return left

    def _by_group(self, way: Grouping, members: Sequence[tuple[np.ndarray, np.ndarray]], folds: Folds) -> Rule:
        """Return each group's own threshold for the target, given the scores and marks of its impostor pairs.

        One without any to fit on gets the strictest.
        """
        own = np.full(len(members) + 1, np.nan, self._scores.dtype)
        for group, (scores, marks) in enumerate(members):
            if len(fitted := scores.compress(_outside(folds, marks))):
                own[group] = threshold_at(self.fmr, np.sort(fitted))
        if np.isnan(own).all():
            own[-1] = threshold_at(self.fmr, np.sort(self._scores[self._without(folds)]))
        return Rule(np.nan_to_num(own, nan=np.nanmax(own)), way.first, way.second)

    def _strictest(self, by_group: Callable[[Folds], Rule], folds: Folds) -> Rule:
        return Rule(by_group(folds).thresholds[-1:])

    def _normalised(self, first: np.ndarray, second: np.ndarray, classes: int, folds: Folds) -> Rule:
        """Return thresholds equally many standard deviations above each class's own impostor scores.

        All pairs together then meet the target. A class with too few pairs is taken to be like the others pooled.
        """
        fitted, people = self._without(folds), self._cases.people
        inside = np.flatnonzero(fitted & (first == second) & (first >= 0))
        own, values = first.take(inside).astype(np.intp), self._scores.take(inside)
        counts = np.bincount(own, minlength=classes + 1)
        owners = np.full(len(people.blocks), classes)
        for side in (people.first, people.second):
            owners.put(side.take(inside), own)
        means = np.bincount(own, values, classes + 1) / counts.clip(1)
        spreads = np.sqrt(np.bincount(own, (values - means.take(own)) ** 2, classes + 1) / counts.clip(1))
        few = (counts < _PAIRS) | (np.bincount(owners, minlength=classes + 1) < _PEOPLE) | (spreads == 0)
        pooled = self._scores[fitted] if few.all() else values
        means[few], spreads[few] = pooled.mean(), pooled.std() or 1

        # The pairs that reach `_high` lie at least so many deviations up. Only those that may do so too can matter.
        least = ((self._high - means) / spreads).min() - 1e-6
        top = np.flatnonzero(fitted & (self._scores >= (means + least * spreads).min(initial=self._high)))
        one, other = first[top], second[top]
        standard = (2 * self._scores[top] - means[one] - means[other]) / (spreads[one] + spreads[other])
        deviations = threshold_at(self.fmr, np.sort(standard), among=int(np.count_nonzero(fitted)))
        return Rule(means + deviations * spreads, first, second)

    def _by_cluster(self, folds: Folds) -> Rule:
        """Return normalised thresholds for clusters of people, which need no label (after Terhörst et al., 2020)."""
        from scipy.cluster.vq import kmeans

        known = np.flatnonzero(~np.isin(self._fold, folds) & self._portraits.any(axis=1))
        portraits = unit(self._portraits[known[:_MOST_CLUSTERED]])
        count = min(len(self._portraits) // _PEOPLE_PER_CLUSTER, _MOST_CLUSTERS)
        centres = kmeans(portraits, portraits[:count], thresh=1e-3)[0]
        sizes = np.bincount((portraits @ centres.T).argmax(axis=1), minlength=len(centres))
        centres = unit(centres[sizes >= min(_PEOPLE, int(sizes.max()))])  # A centre must not be one person's face.
        cluster = (self._directions @ centres.T).argmax(axis=1).astype(np.int8)
        rule = self._normalised(cluster.take(self._faces[0]), cluster.take(self._faces[1]), len(centres), folds)
        return Rule(rule.thresholds, rule.first, rule.second, centres)


def _outside(folds: Folds, marks: np.ndarray) -> np.ndarray:
    """Return which marks are those of scored impostor pairs with nobody in the folds."""
    return marks & sum(1 << fold for fold in (*folds, FOLDS)) == 0
