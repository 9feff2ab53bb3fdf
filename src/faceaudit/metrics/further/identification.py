"""Measure a search of one gallery at one threshold, by the group of the probe."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from faceaudit.errors import Fault, UserError
from faceaudit.metrics.curves import Curve, Scores, Threshold
from faceaudit.metrics.faults import is_chance, judge_findings
from faceaudit.metrics.findings import Finding, Findings, Key, keyed_by_group, with_caveat
from faceaudit.metrics.frames import ALL, Grouping, flags
from faceaudit.metrics.further.search import Gallery
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases
from faceaudit.metrics.verifier import fmr_with_power

UNLABELLED = "without a label"
_FPIRS = (0.003, 0.01, 0.1)
_JUDGED = {"fnir": "probes of enrolled people", "fpir": "probes of people who are not enrolled"}


class Search:
    """One model's search.

    Args:
        faces: A faces frame with `identity` and `enrolled`. The faces that are not enrolled are the probes.
        embeddings: One for each face, NaN where it failed.
        fpir: What to fit the threshold to, if `statistics` gives none. By default the smallest of 0.003, 0.01 and 0.1
            at which the median group expects 30 false hits, else 0.1.
    """

    def __init__(
        self,
        faces: pd.DataFrame,
        embeddings: np.ndarray,
        by: Sequence[str],
        statistics: Statistics,
        fpir: float | None = None,
        threads: int = 1,
    ) -> None:
        self._cases, self._statistics, self._embeddings = Cases(faces, by, statistics, "faces"), statistics, embeddings
        self._person, enrolled = self._cases.people.first, flags(faces, "enrolled")
        self._failed, self._enrolled = np.isnan(embeddings[:, 0]), enrolled
        self._mated = ~enrolled & np.isin(self._person, self._person[enrolled])
        self._strangers = ~enrolled & ~self._mated & ~self._failed
        if not (usable := enrolled & ~self._failed).any():
            raise UserError("nobody is enrolled; give people with several photos, or a gallery with --gallery")
        self._gallery = Gallery(embeddings[usable], self._person[usable], threads)

        probes = np.flatnonzero(~enrolled & ~self._failed)
        own, other = np.full((2, len(faces)), np.nan, np.float32)
        self._named = np.full(len(faces), -1)
        own[probes], other[probes], self._named[probes] = self._gallery.search(embeddings[probes], self._person[probes])
        self._first = own > other  # A tie counts against the mate.
        # As for a failed pair, no threshold makes a hit of a mate that is outranked.
        self._scores = np.where(self._mated, np.where(self._first, own, np.nan), other)
        self._order = np.argsort(self._scores, stable=True)

        self.fpir = fpir or fmr_with_power(self._cases.ways, np.flatnonzero(self._strangers), _FPIRS)
        given, curve = statistics.threshold, self._curves(self._cases.ways[0])[ALL]
        if given is None and not len(curve.impostor):
            raise UserError("every probe's person is enrolled, so no threshold can be fitted; give --threshold")
        self._threshold = curve.fit(self.fpir) if given is None else Threshold(np.float32(given))
        self._point = f"FPIR {self.fpir:g}" if given is None else f"threshold {given:.10g}"
        self._hit = self._strangers & (self._scores >= self._threshold.value)

    def measure(self, fault: Fault | None = None) -> tuple[Findings, Fault | None]:
        """Return the findings, and what is broken in the set-up. A failed probe or enrolment counts as a miss."""
        cases, given = self._cases, self._statistics.threshold
        found: Findings = {
            Key(ALL, ALL, "threshold", self._point): Finding(float(self._threshold.value) if given is None else given)
        }
        for way in cases.ways:
            curves = self._curves(way)
            misses = {group: self._misses(curve.genuine) for group, curve in curves.items()}
            hits = {group: self._hits(curve.impostor) for group, curve in curves.items()}
            found |= keyed_by_group(way.by, "fnir", misses, self._point) | keyed_by_group(
                way.by, "fpir", hits, self._point
            )
        found = with_caveat(found, cases.people.caveat("faces"))
        outranked = cases.among(self._mated, _JUDGED["fnir"]).measure("rank_1", ~self._first)
        found |= {key: finding.complement() for key, finding in outranked.items()}
        found |= cases.among(np.ones(len(self._failed), bool), "faces").measure("failure_to_detect", self._failed)
        fault = fault or self._fault(found)
        judged = {metric: rows for metric, rows in _JUDGED.items() if found[Key(ALL, ALL, metric, self._point)].total}
        return judge_findings(found, judged, fault, self._statistics), fault

    def growth(self) -> dict[int, Findings]:
        """Return each group's FPIR for smaller galleries at the same threshold, averaged over all such galleries."""
        whole, hits = self._gallery.size, np.zeros(len(self._hit), np.int64)
        hits[self._hit] = self._gallery.count_hits(self._embeddings[self._hit], self._threshold.value).clip(1)
        strangers, found = self._cases.among(self._strangers, _JUDGED["fpir"]), {}
        for size in np.unique(np.ceil(whole / np.array([100, 30, 10, 3, 1])).astype(int)).tolist():
            spared = gammaln(whole - hits + 1) - gammaln((whole - hits - size).clip(-1) + 1)  # hypergeometric
            chances = np.where(hits > 0, 1 - np.exp(spared - gammaln(whole + 1) + gammaln(whole - size + 1)), 0)
            found[size] = strangers.measure("fpir", chances, self._point, share=True)
        return found

    def false_hits(self) -> Iterator[tuple[Any, ...]]:
        """Yield each grouping, probes' group and gallery's group, with how often a false hit names it, and its size."""
        rows = np.flatnonzero(self._enrolled & ~self._failed)
        for way in self._cases.ways[1:]:
            names, group = [*way.names, UNLABELLED], np.full(len(self._cases.people.blocks), -1)
            group[self._person[rows]] = way.first[rows]
            sizes = np.bincount(group[np.unique(self._person[rows])] % len(names), minlength=len(names))
            for probes, own in way.members(np.flatnonzero(self._hit)).items():
                named = np.bincount(group[self._named[own]] % len(names), minlength=len(names))
                yield from ((way.by, probes, names[each], named[each], sizes[each]) for each in np.flatnonzero(sizes))

    def _curves(self, way: Grouping) -> dict[str, Curve]:
        people, order = self._cases.people, self._order
        mated, strangers = (way.members(order[kind[order]]) for kind in (self._mated, self._strangers))
        return {
            group: Curve(
                Scores(people, self._scores, mated[group], group, genuine=True),
                Scores(people, self._scores, strangers[group], group, genuine=False),
            )
            for group in mated
        }

    def _misses(self, mated: Scores) -> Finding:
        some = len(mated) or len(mated.failed)
        return mated.error_rate_with_failures(self._threshold) if some else Finding.empty(_JUDGED["fnir"])

    def _hits(self, strangers: Scores) -> Finding:
        return strangers.error_rate(self._threshold) if len(strangers) else Finding.empty(_JUDGED["fpir"])

    def _fault(self, found: Findings) -> Fault | None:
        first = {key[:2]: finding for key, finding in found.items() if key.metric == "rank_1" and finding.total}
        chance = 1 / self._gallery.size
        if (
            first
            and chance < 1
            and all(
                is_chance((rate.value - chance) / (1 - chance), significant=rate.low > chance)
                for rate in first.values()
            )
        ):
            return Fault(
                f"The right person comes first in {first[ALL, ALL].value:.0%} of the searches.",
                "Check the model's weights and scaling, and that the identities belong to these images.",
            )
        misses, hits = (found[Key(ALL, ALL, metric, self._point)].value for metric in _JUDGED)
        if self._statistics.threshold is not None and (misses > 0.98 or hits > 0.98):
            return Fault(
                f"At its threshold the model {'finds almost nobody' if misses > 0.98 else 'names nearly anyone'}.",
                "Leave out --threshold to fit one. A search needs a higher one than a comparison of two faces does.",
            )
        return None
