"""Judge whether each group's error rate is within the tolerance of the best group's."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from math import nan

import numpy as np
from scipy.special import ndtri

from faceaudit.metrics.catalogue import with_failures
from faceaudit.metrics.findings import Finding, Findings, Key, Verdict
from faceaudit.metrics.frames import ALL
from faceaudit.metrics.uncertainty.rates import Estimate, Z, correlations, lowest_ratio
from faceaudit.metrics.uncertainty.resampling import pooled_means

WITHIN, EXCEEDS, TOO_LITTLE_DATA = "within", "exceeds", "too little data"
OTHERS = "the other groups"
FEWEST_PEOPLE = 30
"""A smaller group cannot keep another from being within the tolerance."""

_GROWTH = np.array([1, 1.2, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100, 200, 500, 1000])


def with_verdicts(findings: Findings, judged: Mapping[str, str], tolerance: float, settings: int = 1) -> Findings:
    """Return the findings with a verdict on each group's error rates, in which failures count as errors.

    Args:
        judged: The metrics to judge, each with what it counts, such as "impostor pairs".
        settings: Under how many conditions they are judged, which all share the chance of a wrong "exceeds".
    """
    keys: dict[tuple[str, str], dict[str, Key]] = defaultdict(dict)
    for key in findings:
        if key.metric in judged and key.by != ALL:
            keys[key.by, key.metric][key.group] = key
    result = dict(findings)
    for (_, metric), own in keys.items():
        counted = {group: with_its_failures(key, findings) for group, key in own.items()}
        failed = any(findings[counted[group]].total != findings[key].total for group, key in own.items())
        # The threshold is held still: the verdict is about the one that is reported.
        rates = {
            group: rate.like(rate.mean)
            for group, key in counted.items()
            if group != ALL and (rate := findings[key].rate)
        }
        verdicts = _Comparison(rates, 1 + tolerance, len(judged) * settings).verdicts(judged[metric])
        for group, key in own.items():
            verdict, note = verdicts.get(group, (Verdict(None if group == ALL else TOO_LITTLE_DATA), ""))
            result[key] = replace(findings[key].with_note(note), verdict=verdict)
            if failed:
                result[counted[group]] = replace(findings[counted[group]].with_note(note), verdict=verdict)
                result[key] = result[key].with_note("The verdict is on the rate with failures." * (group != ALL))
    return result


def with_its_failures(key: Key, findings: Findings) -> Key:
    """Return the key of the finding that counts another's failures as errors: its own, if there is no such other."""
    counted = key._replace(metric=with_failures(key.metric))
    return counted if counted in findings else key


def judge_two(groups: Mapping[str, Finding], tolerance: float = 0, tests: int = 1) -> dict[str, Finding]:
    """Return two groups' findings, each with its verdict against the other, as one of so many `tests`."""
    rates = {name: finding.rate for name, finding in groups.items() if finding.rate}
    verdicts = _Comparison(rates, 1 + tolerance, tests).verdicts("cases") if len(rates) == 2 else {}
    return {
        name: replace(finding.with_note(note), verdict=verdict)
        for name, finding in groups.items()
        for verdict, note in [verdicts.get(name, (Verdict(), ""))]
    }


class _Comparison:
    """One error rate of each group, set against its references: each other group, and the other groups pooled.

    A group exceeds the tolerance if it does so against some reference, at a level that is corrected (Bonferroni) for
    all groups, references and rates. It is within it if it is so against every other group that is not tiny.
    """

    def __init__(self, rates: Mapping[str, Estimate], allowed: float, rates_judged: int) -> None:
        self._names, self._allowed, count = list(rates), allowed, len(rates)
        if count < 2:
            return
        every = list(rates.values())
        if count > 2:
            means, rows = [rate.mean for rate in every], np.array([rate.mean.design.rows for rate in every])
            pooled = pooled_means(means, (rows * (np.arange(count) != own) for own in range(count)))
            every += [every[0].like(mean) for mean in pooled]
        self._values = np.array([rate.value for rate in every])
        self._people = np.array([rate.mean.design.people for rate in every])
        self._trials = np.array([rate.trials_with(_GROWTH) for rate in every])
        self._correlations = correlations(every)
        references = count - 1 + (count > 2)
        self._z_exceeds = -float(ndtri(min(0.05 / (count * references * rates_judged), 0.025)))
        # The lower limit of a ratio allows for its reference having been picked as the best.
        self._z_best = -float(ndtri(min(0.05 / (count - 1), 0.025)))
        self._limits = {
            z: np.array([rate.limits(z, _GROWTH) for rate in every])
            for level in (Z, self._z_exceeds, self._z_best)
            for z in (level, -level)
        }

    def verdicts(self, rows: str) -> dict[str, tuple[Verdict, str]]:
        """Return each group's verdict and its note, and under `all` whether the groups differ at all."""
        if len(self._names) < 2:
            return dict.fromkeys(self._names, (Verdict(TOO_LITTLE_DATA), f"No other group has {rows} to compare with."))
        found = {name: self._verdict(group) for group, name in enumerate(self._names)}
        return found | {ALL: (Verdict(differs=any(verdict.differs for verdict, _ in found.values())), "")}

    def _lowest(self, one: np.ndarray | int, other: np.ndarray | int, z: float) -> np.ndarray:
        """Return the lower limit of one rate over another, for each reference and each growth of the data."""
        return lowest_ratio(
            (self._values[one, None], self._limits[-z][one]),
            (self._values[other, None], self._limits[z][other]),
            self._correlations[one, other][..., None],
            z**2 / (self._trials[one] * self._trials[other]),
        )

    def _verdict(self, group: int) -> tuple[Verdict, str]:
        count = len(self._names)
        references = np.append(np.delete(np.arange(count), group), [count + group] * (count > 2)).astype(int)
        low = self._lowest(group, references, self._z_exceeds)
        with np.errstate(divide="ignore"):
            high = 1 / self._lowest(references, group, Z)
        large = (self._people[references, None] * _GROWTH >= FEWEST_PEOPLE) & (references < count)[:, None]
        blocking = large & (high > self._allowed)
        exceeds = (low > self._allowed).max(axis=0)
        within = large.max(axis=0) & ~blocking.max(axis=0)

        kinds = (low[:, 0] > self._allowed, low[:, 0] > 1, large[:, 0], references < count)
        candidates = np.flatnonzero(next(kind for kind in kinds if kind.any()))
        best = candidates[np.lexsort([-low[candidates, 0], self._values[references[candidates]]])[0]]
        reference, own = references[best], self._values[group]
        verdict = Verdict(
            EXCEEDS if exceeds[0] else WITHIN if within[0] else TOO_LITTLE_DATA,
            self._names[reference] if reference < count else OTHERS,
            own / self._values[reference] if self._values[reference] else nan,
            float(self._lowest(group, reference, self._z_best)[0]),
            high[best, 0] if np.isfinite(high[best, 0]) else nan,
            bool((low[:, 0] > 1).any()),
        )
        if verdict.name != TOO_LITTLE_DATA:
            return verdict, ""
        needed = _GROWTH[decided.argmax()] if (decided := exceeds | within).any() else nan
        lack = self._scarcity_note(group, references[blocking[:, 0]])
        if not own and not self._values[reference]:
            outlook = "With no errors on either side, there is no telling how much more data would decide."
        elif np.isnan(needed):
            outlook = f"If the rates stay as they are, even {_GROWTH[-1]:,g} times the data would not decide."
        else:
            outlook = f"If the rates stay as they are, about {needed:g} times the data, from new people, would decide."
        return verdict._replace(data_needed=needed), f"{lack} {outlook}"

    def _scarcity_note(self, group: int, blocking: np.ndarray) -> str:
        """Return a note that names the group with the least certain rate, of this one and those that block `within`."""
        if not len(blocking):
            return f"No other group has {FEWEST_PEOPLE} people."
        suspects = np.append(group, blocking)
        scarcest = suspects[np.lexsort([self._people[suspects], self._trials[suspects, 0]])[0]]
        return f"Data are scarcest for {self._names[scarcest]}."
