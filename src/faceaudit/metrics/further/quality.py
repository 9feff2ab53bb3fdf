"""Find how photo quality differs by group, how errors depend on it, and what is left of a gap at equal quality."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import Finding, Findings, Key
from faceaudit.metrics.frames import ALL, flags, numbers, rated
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases, Subset
from faceaudit.metrics.uncertainty.matching import match
from faceaudit.metrics.uncertainty.verdicts import judge_two, with_verdicts
from faceaudit.metrics.verifier import audited_threshold

RAW, TOGETHER = "none", "all but lighting"
LIGHTING = ("brightness", "exposure")
"""These go with skin tone, so that matching on them can erase the very gap under audit."""
CLOSES, NARROWS, STAYS, UNDECIDED = "closes", "narrows", "stays", "undecided"
_MOST_FITTED, _QUARTERS = 200_000, 4


@dataclass(frozen=True)
class Errors:
    """One kind of error.

    Attributes:
        subset, wrong: The cases in which it can occur, and for every case whether it did.
        margin: A number for every case that goes with the error, and has more to tell, such as the score.
    """

    metric: str
    subset: Subset
    wrong: np.ndarray
    margin: np.ndarray
    point: str | None = None


class Quality:
    """One model's errors, and the quality of the faces in which it made them.

    Args:
        covariates: A column of numbers for each measure of quality, and a row for each face.
        sides: Each case's face, or its two faces, as positions in `covariates`.
    """

    def __init__(
        self, kinds: Sequence[Errors], covariates: pd.DataFrame, sides: Sequence[np.ndarray], statistics: Statistics
    ) -> None:
        self._kinds, self._sides, self._statistics = kinds, sides, statistics
        self._values = covariates.loc[:, covariates.nunique() > 1]
        self._ranks = self._values.rank(pct=True).astype(np.float32)

    @classmethod
    def of_pairs(
        cls, pairs: pd.DataFrame, covariates: pd.DataFrame, by: Sequence[str], statistics: Statistics
    ) -> "Quality":
        """Return that of a verifier, whose pairs name their faces as `a` and `b`. Failed pairs have no quality."""
        pairs = rated(pairs)
        cases, scores, genuine = Cases(pairs, by, statistics, "pairs"), numbers(pairs, "score"), flags(pairs, "genuine")
        (threshold, point), scored = audited_threshold(cases, scores, genuine, statistics), ~np.isnan(scores)
        kinds = [
            Errors("fmr", cases.among(scored & ~genuine, "impostor pairs"), scores >= threshold, scores, point),
            Errors("fnmr", cases.among(scored & genuine, "genuine pairs"), scores < threshold, scores, point),
        ]
        return cls(kinds, covariates, [pairs[side].to_numpy() for side in "ab"], statistics)

    @classmethod
    def of_faces(
        cls, faces: pd.DataFrame, covariates: pd.DataFrame, by: Sequence[str], statistics: Statistics
    ) -> "Quality":
        """Return that of a classifier, given its predictions and a row of `covariates` for each."""
        scored = Cases(faces, by, statistics, "faces").among(faces["prediction"].notna().to_numpy(), "faces")
        wrong = (faces["label"] != faces["prediction"]).to_numpy()
        return cls([Errors("error", scored, wrong, wrong)], covariates, [np.arange(len(faces))], statistics)

    def gaps(self) -> Iterator[tuple[str, Findings, dict[Key, str]]]:
        """Yield each covariate, the rates at equal values of it, and what becomes of each gap that is beyond chance.

        The rates as they are come first. A group that errs more than its reference there keeps that reference.
        """
        raw = {
            key: found
            for kind in self._kinds
            for key, found in kind.subset.measure(kind.metric, kind.wrong, kind.point).items()
        }
        judged = with_verdicts(raw, {kind.metric: kind.subset.name for kind in self._kinds}, self._statistics.tolerance)
        references = {key: _reference(key, judged) for key in raw if key.group != ALL and judged[key].verdict.reference}
        references = {key: other for key, other in references.items() if raw[key].value > raw[other].value}
        raw |= {key: _against(raw[key], raw[other], other.group) for key, other in references.items()}
        yield RAW, raw, {}
        for name, columns in self._choices().items():
            found = {key: one for kind in self._kinds for key, one in self._matched(kind, columns, references)}
            yield (
                name,
                found,
                {
                    key: self._fate(raw[key].verdict.ratio, found[key].verdict.low, found[key].verdict.high)
                    for key in references
                    if judged[key].verdict.differs
                },
            )

    def _matched(
        self, kind: Errors, columns: Sequence[str], references: Mapping[Key, Key]
    ) -> Iterator[tuple[Key, Finding]]:
        """Yield each group's rate at the mix of some covariates that it shares with its reference, and the rest."""
        own = {key: other for key, other in references.items() if key.metric == kind.metric}
        difficulty = self._difficulty(kind, columns) if own else np.empty(0)
        for key, other in own.items():
            members = kind.subset.members(next(way for way in kind.subset.cases.ways if way.by == key.by))
            ours, theirs = match(members[key.group], members[other.group], kind.wrong, difficulty)
            yield key, _against(ours.mean, theirs.mean, other.group)
            unmatched = Finding(1 - ours.rows.mean(), errors=int((~ours.rows).sum()), total=len(ours.rows))
            yield key._replace(metric="unmatched", operating_point=kind.metric), unmatched

    def by_quarter(self) -> Iterator[tuple[str, float, float, Findings]]:
        """Yield each covariate, the ends of each quarter of its faces, and the errors of cases with a face there."""
        for name, values in self._values.items():
            quarters = np.ceil(self._ranks[name].to_numpy() * _QUARTERS)
            for quarter, own in values.groupby(quarters):
                inside = np.any([(quarters == quarter)[side] for side in self._sides], axis=0)
                found: Findings = {}
                for kind in self._kinds:
                    found |= kind.subset.narrowed(inside).measure(kind.metric, kind.wrong, kind.point, by=[ALL])
                yield str(name), own.min(), own.max(), found

    def _choices(self) -> dict[str, list[str]]:
        together = [name for name in self._values if name not in LIGHTING]
        return {name: [name] for name in self._values} | ({TOGETHER: together} if len(together) > 1 else {})

    def _difficulty(self, kind: Errors, columns: Sequence[str]) -> np.ndarray:
        """Return what some covariates predict of each case's margin, so that matching needs one number for them all.

        It is fitted within the groups, which thus do not leak into it.
        """
        rows, ranks = kind.subset.rows, self._ranks[list(columns)].to_numpy()
        some = rows[:: len(rows) // _MOST_FITTED + 1]
        design = pd.DataFrame(np.column_stack([*self._terms(ranks, some), kind.margin[some]]), dtype=float)
        cells = [side[some] for way in kind.subset.cases.ways[1:] for side in (way.first, way.second)]
        within = (design - design.groupby(cells).transform("mean")).to_numpy()[design.notna().all(axis=1)]
        weights = np.linalg.lstsq(within[:, :-1], within[:, -1])[0].astype(np.float32)
        difficulty = np.full(len(kind.wrong), np.nan, np.float32)
        difficulty[rows] = sum(weight * term for weight, term in zip(weights, self._terms(ranks, rows), strict=True))
        return difficulty

    def _terms(self, ranks: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each covariate's rank in the lower and in the higher face of some cases, and the squares of those."""
        for column in ranks.T:
            faces = [column[side[rows]] for side in self._sides]
            for rank in (np.minimum(*faces), np.maximum(*faces)) if len(faces) > 1 else faces:
                yield from (rank, rank**2)

    def _fate(self, raw: float, low: float, high: float) -> str:
        if high < raw:
            return CLOSES if high <= 1 + self._statistics.tolerance else NARROWS
        return STAYS if low > 1 else UNDECIDED


def by_group(
    faces: pd.DataFrame, covariates: pd.DataFrame, by: Sequence[str], statistics: Statistics
) -> dict[str, Findings]:
    """Return each group's mean of each covariate, given a row of them for each row of a faces frame."""
    cases = Cases(faces, by, statistics, "faces")
    return {
        str(name): cases.among(values.notna().to_numpy(), "faces").measure(
            "photo_mean", values.to_numpy(float), signed=True
        )
        for name, values in covariates.items()
        if values.notna().any()
    }


def _reference(key: Key, judged: Findings) -> Key:
    """Return the key of a group's reference or, where that is the others pooled, of the best of them."""
    if (named := key._replace(group=judged[key].verdict.reference or "")) in judged:
        return named
    others = (other for other in judged if other == key._replace(group=other.group) != key and other.group != ALL)
    return min((other for other in others if judged[other].rate), key=lambda other: judged[other].high)


def _against(one: Finding, other: Finding, reference: str) -> Finding:
    """Return a finding with its ratio to a reference that was chosen beforehand, and no verdict."""
    verdict = judge_two({"": one, reference: other})[""].verdict
    return replace(one, verdict=verdict._replace(name=None, reference=reference, data_needed=np.nan))
