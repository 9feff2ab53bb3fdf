"""Compare two groups at an equal mix of some covariate, such as age, and judge each group against every other so."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from faceaudit.metrics.findings import Finding, Verdict
from faceaudit.metrics.uncertainty.cases import Members, as_finding
from faceaudit.metrics.uncertainty.resampling import Sample
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, FEWEST_PEOPLE, TOO_LITTLE_DATA, WITHIN, judge_two

_PEOPLE_PER_STRATUM, _QUANTILES = 20, (2, 20)
_LEAST_MATCHED, _MOST_REFERENCES = 0.5, 20


class Matched(NamedTuple):
    """A group's mean at the mix that it shares with another, and which of its rows have a match there."""

    mean: Finding
    rows: np.ndarray


def match(one: Members, other: Members, values: np.ndarray, covariate: np.ndarray) -> tuple[Matched, Matched]:
    """Return two groups' means if they had the same mix of a covariate, which is NaN where unknown.

    Strata are cut at both groups' quantiles, within the range that both cover. The mix is proportional to the harmonic
    mean of their own, so a stratum that either lacks counts for neither.
    """
    groups = one, other
    own = [covariate[group.rows] for group in groups]
    if any(np.isnan(each).all() for each in own):
        return Matched(Finding(), np.zeros(len(own[0]), bool)), Matched(Finding(), np.zeros(len(own[1]), bool))
    low, high = max(map(np.nanmin, own)), min(map(np.nanmax, own))
    count = int(
        np.clip(min(group.sample.design.people for group in groups if group.sample) // _PEOPLE_PER_STRATUM, *_QUANTILES)
    )
    edges = np.unique(
        [
            np.nanquantile(each[:: len(each) // 100_000 + 1], np.arange(1, count) / count, method="higher")
            for each in own
        ]
    )
    strata = [np.where((each >= low) & (each <= high), np.searchsorted(edges, each, "right") + 1, 0) for each in own]
    shares = np.array([np.bincount(each, minlength=len(edges) + 2) / len(each) for each in strata])
    mix = np.append(0, shares.prod(axis=0)[1:] / shares.sum(axis=0)[1:].clip(1e-30))

    def weighted(side: int) -> Matched:
        (rows, sample), weights = groups[side], (mix / shares[side].clip(1e-30))[strata[side]]
        return Matched(
            _weighted_mean(sample, values[rows], weights) if sample and mix.any() else Finding(), weights > 0
        )

    return weighted(0), weighted(1)


def judge_matched(
    members: Mapping[str, Members], values: np.ndarray, covariate: np.ndarray, tolerance: float, rates: int
) -> Iterator[tuple[str, Finding, float]]:
    """Yield each group, its mean at the mix that it shares with its reference, with a verdict, and its matched share.

    Each two groups meet on their own mix, so that no third one narrows it. A group is within the tolerance if it is so
    against every group in which it has 30 people to match, and those match at least half of its cases.

    Args:
        rates: How many kinds of error share the chance of a wrong "exceeds".
    """
    names = sorted((name for name in members if members[name].sample), key=lambda name: -len(members[name].rows))
    couples = [couple for couple in combinations(names, 2) if couple[0] in names[:_MOST_REFERENCES]]
    met: dict[str, list[tuple[Finding, bool]]] = {name: [] for name in members}
    covered = {name: np.zeros(len(members[name].rows), bool) for name in members}
    for couple in couples:
        sides = dict(zip(couple, match(members[couple[0]], members[couple[1]], values, covariate), strict=True))
        if all(side.mean.rate for side in sides.values()):
            judged = judge_two({name: side.mean for name, side in sides.items()}, tolerance, rates * len(couples))
            for name, reference in (couple, couple[::-1]):
                large = (rate := sides[reference].mean.rate) is not None and rate.mean.design.people >= FEWEST_PEOPLE
                met[name].append((judged[name], large))
                covered[name] |= sides[name].rows & large
    for name, results in met.items():
        share = covered[name].mean() if len(covered[name]) else 0.0
        if not results:
            yield name, Finding(verdict=Verdict(TOO_LITTLE_DATA), note="It has no match in any other group."), share
            continue
        found, _ = max(
            results,
            key=lambda result: (
                result[0].verdict.name == EXCEEDS,
                bool(result[0].verdict.differs),
                result[1],
                result[0].verdict.name != WITHIN,
                np.nan_to_num(result[0].verdict.ratio),
            ),
        )
        blocked = any(large and each.verdict.name != WITHIN for each, large in results) or share < _LEAST_MATCHED
        if found.verdict.name == WITHIN and blocked:
            found = replace(found, verdict=found.verdict._replace(name=TOO_LITTLE_DATA))
        yield name, found, share


def _weighted_mean(sample: Sample, values: np.ndarray, weights: np.ndarray) -> Finding:
    """Return a weighted mean. Unequal weights shrink the design, by Kish's formula."""
    weights, design = weights / weights.mean(), sample.design
    value, worth, matched = np.mean(weights * values), 1 / np.mean(weights**2), int(np.count_nonzero(weights))
    sizes = {size: max(getattr(design, size) * worth, 1) for size in ("rows", "clusters", "least")}
    design = replace(design, **sizes, freedom=design.freedom * worth, people=design.people * matched // len(weights))
    mean = replace(sample.mean(value + weights * (values - value)), value=value, design=design)
    return as_finding(mean, matched, share=values.dtype == bool)
