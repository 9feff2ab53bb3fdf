"""Even out false matches between groups by other thresholds, and measure the result on people who did not set them.

Every method ends in a threshold for each class of faces: a group, or a cluster of embeddings. A pair matches from the
mean of its two faces' thresholds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from faceaudit.errors import UserError
from faceaudit.metrics.curves import threshold_between
from faceaudit.metrics.findings import Findings
from faceaudit.metrics.frames import ALL, Grouping, flags, numbers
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
        pairs = pairs[flags(pairs, "for_rates")] if "for_rates" in pairs else pairs
        self._cases, self._statistics = Cases(pairs, by, statistics, "pairs"), statistics
        self._scores, genuine = numbers(pairs, "score"), flags(pairs, "genuine")
        self._genuine = self._cases.among(genuine, "genuine pairs")
        self._impostor = self._cases.among(~genuine & ~np.isnan(self._scores), "scored impostor pairs")
        people = self._cases.people
        self._own, self._point = audited_threshold(self._cases, self._scores, genuine, statistics)
        self.fmr = fmr or self._target()

        self._fold = np.random.default_rng(statistics.seed).permutation(len(people.blocks)).astype(np.int32) % FOLDS
        one, other = self._fold[people.first], self._fold[people.second]
        self._couple = (np.minimum(one, other) * FOLDS + np.maximum(one, other)).astype(np.int8)
        self.methods: dict[Method, Callable[[Folds], Rule]] = {Method("none"): self._unchanged}
        for way in self._cases.ways[1:]:
            members = [self._impostor.members(way)[group].rows for group in way.names]
            enough = [rows if len(rows) * self.fmr >= _FALSE_MATCHES else rows[:0] for rows in members]
            if any(map(len, enough)):
                own = cache(partial(self._by_group, way, enough))
                self.methods[Method("common_threshold", way.by)] = partial(self._strictest, own)
                self.methods[Method("group_thresholds", way.by)] = own
            self.methods[Method("normalisation", way.by)] = partial(
                self._normalised, way.first, way.second, len(way.names)
            )
        if embeddings is not None and not people.unknown and len(people.blocks) >= 2 * _PEOPLE_PER_CLUSTER:
            self._faces = pairs["a"].to_numpy(), pairs["b"].to_numpy()
            self._directions = np.nan_to_num(unit(embeddings))
            self._portraits = np.zeros((len(people.blocks), embeddings.shape[1]), np.float32)
            owner = np.full(len(embeddings), -1)
            owner[self._faces[0]], owner[self._faces[1]] = people.first, people.second
            np.add.at(self._portraits, owner[owner >= 0], self._directions[owner >= 0])
            self.methods[Method("cluster_normalisation")] = self._by_cluster

    def held_out(self, method: Method) -> np.ndarray:
        """Return whether each pair matches, by a rule that was fitted without the folds of its two people."""
        matched = np.zeros(len(self._scores), bool)
        for folds in combinations_with_replacement(range(FOLDS), 2):
            if len(rows := np.flatnonzero(self._couple == folds[0] * FOLDS + folds[1])):
                matched[rows] = self._scores[rows] >= self.methods[method](folds).for_pairs(rows)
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

    def _without(self, folds: Folds, rows: np.ndarray) -> np.ndarray:
        """Return those of some pairs that have nobody in the folds, or refuse to leave no impostors at all."""
        free = np.array([{*divmod(couple, FOLDS)}.isdisjoint(folds) for couple in range(FOLDS**2)])
        if not len(left := rows[free[self._couple[rows]]]) and rows is self._impostor.rows:
            raise UserError("mitigation is fitted on some people and measured on others, and there are too few")
        return left

    def _by_group(self, way: Grouping, members: Sequence[np.ndarray], folds: Folds) -> Rule:
        """Return each group's own threshold for the target. One without impostor pairs to fit on gets the strictest."""
        own = np.full(len(members) + 1, np.nan, self._scores.dtype)
        for group, rows in enumerate(members):
            if len(fitted := self._without(folds, rows)):
                own[group] = _threshold(self._scores[fitted], self.fmr)
        if np.isnan(own).all():
            own[-1] = _threshold(self._scores[self._without(folds, self._impostor.rows)], self.fmr)
        return Rule(np.nan_to_num(own, nan=np.nanmax(own)), way.first, way.second)

    def _strictest(self, by_group: Callable[[Folds], Rule], folds: Folds) -> Rule:
        return Rule(by_group(folds).thresholds[-1:])

    def _normalised(self, first: np.ndarray, second: np.ndarray, classes: int, folds: Folds) -> Rule:
        """Return thresholds equally many standard deviations above each class's own impostor scores.

        All pairs together then meet the target. A class with too few pairs is taken to be like the others pooled.
        """
        fitted = self._without(folds, self._impostor.rows)
        one, other, scores = first[fitted], second[fitted], self._scores[fitted]
        inside = (one == other) & (one >= 0)
        own, values, people = one[inside], scores[inside], self._cases.people
        counts = np.bincount(own, minlength=classes + 1)
        owners = np.full(len(people.blocks), classes)
        owners[people.first[fitted[inside]]] = owners[people.second[fitted[inside]]] = own
        means = np.bincount(own, values, classes + 1) / counts.clip(1)
        spreads = np.sqrt(np.bincount(own, (values - means[own]) ** 2, classes + 1) / counts.clip(1))
        few = (counts < _PAIRS) | (np.bincount(owners, minlength=classes + 1) < _PEOPLE) | (spreads == 0)
        pooled = scores if few.all() else values
        means[few], spreads[few] = pooled.mean(), pooled.std() or 1
        standard = (2 * scores - means[one] - means[other]) / (spreads[one] + spreads[other])
        return Rule(means + _threshold(standard, self.fmr) * spreads, first, second)

    def _by_cluster(self, folds: Folds) -> Rule:
        """Return normalised thresholds for clusters of people, which need no label (after Terhörst et al., 2020)."""
        from scipy.cluster.vq import kmeans

        known = ~np.isin(self._fold, folds) & self._portraits.any(axis=1)
        portraits = unit(self._portraits[known][:_MOST_CLUSTERED])
        count = min(len(self._portraits) // _PEOPLE_PER_CLUSTER, _MOST_CLUSTERS)
        centres = kmeans(portraits, portraits[:count], thresh=1e-3)[0]
        sizes = np.bincount((portraits @ centres.T).argmax(axis=1), minlength=len(centres))
        centres = unit(centres[sizes >= min(_PEOPLE, sizes.max())])  # A centre must not be one person's face.
        cluster = (self._directions @ centres.T).argmax(axis=1).astype(np.int16)
        rule = self._normalised(cluster[self._faces[0]], cluster[self._faces[1]], len(centres), folds)
        return Rule(rule.thresholds, rule.first, rule.second, centres)


def _threshold(scores: np.ndarray, fmr: float) -> Any:
    """Return a threshold, midway between two impostor scores, at which no more than that share of them match."""
    place = max(len(scores) - 1 - int(fmr * len(scores) + 1e-6), 0)
    top = np.partition(scores, place)[place:]
    return threshold_between(top[0], top[top > top[0]].min(initial=np.inf))
