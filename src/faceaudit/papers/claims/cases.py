"""Turn effects, and their errors from test faces and from seeds, into a verdict on a claim."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from math import inf, isfinite
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

LEVEL = 0.025
"""The most that a false claim is supported, and the most that a true one is contradicted."""
MIN_SEEDS = 3
_LEVELS = np.geomspace(0.5, 1e-9, 500)


class Noise(NamedTuple):
    """A standard error between seeds, and its degrees of freedom. With none, the seeds were too few to tell."""

    error: float
    freedom: int


UNKNOWN = Noise(inf, 0)


class Case(NamedTuple):
    """An effect that is positive where it agrees with a claim, and its one-sided p-values."""

    value: float
    p_for: float
    p_against: float
    seeded: bool = True

    def picked_from(self, count: int) -> "Case":
        """Return this case, corrected for having been picked from so many on the same results."""
        return self._replace(p_for=self.p_for * count, p_against=self.p_against * count)


class Claim(NamedTuple):
    """A row of the table `claims`, without its paper."""

    section: str
    claim: str
    verdict: str
    evidence: str


def estimate(value: float, faces: float, *seeds: Noise) -> Case:
    """Test an effect, given its standard error from the test faces and its parts' from the seeds; return the case.

    Each error is scaled by its own quantile of Student's t before they are joined. Pooled degrees of freedom would be
    too many just when three seeds agree by chance. The seeds' parts add up in full, since they may move together.
    """
    if not all(noise.freedom for noise in seeds):
        return Case(value, 1, 1, seeded=False)
    margins = np.hypot(faces * _quantiles(10**9), sum(noise.error * _quantiles(noise.freedom) for noise in seeds))
    passed = np.count_nonzero(margins + 1e-9 < abs(value))
    p_value = _LEVELS[passed - 1] if passed else 1
    return Case(value, p_value if value > 0 else 1, p_value if value < 0 else 1)


@cache
def _quantiles(freedom: int) -> np.ndarray:
    return -stdtrit(freedom, _LEVELS)


def at_least(needed: int, cases: Iterable[Case]) -> Case:
    """Return the case that so many of the cases hold, with Bonferroni's correction for those that need not."""
    values, p_for, p_against, seeded = zip(*cases, strict=True)
    spare = len(values) - needed
    return Case(
        np.sort(values)[spare],
        sorted(p_for)[needed - 1] * (spare + 1),
        sorted(p_against)[spare] * needed,
        all(seeded),
    )


def all_of(cases: list[Case]) -> Case:
    """Return the case that every one holds."""
    return at_least(len(cases), cases)


def any_of(cases: list[Case]) -> Case:
    """Return the case that some one holds."""
    return at_least(1, cases)


def judge(
    section: str,
    claim: str,
    extent: Literal["some", "most", "all"],
    cases: Mapping[str, Case],
    effect: str,
    needs: str,
    *,
    unit: str = "points",
    remark: str = "",
) -> Claim:
    """Return the verdict on a claim that holds in some, most or all of the named cases.

    Args:
        effect: What the cases' values measure.
        needs: What a run lacks if it has no cases.
        remark: A last sentence for the evidence.
    """
    cases = {name: case for name, case in cases.items() if isfinite(case.value)}
    if not cases:
        return Claim(section, claim, "inconclusive", f"This run has no {needs}.")
    tested = {name: case for name, case in cases.items() if case.seeded}
    sizes = f"{effect}, in {unit}: {describe({name: case.value for name, case in (tested or cases).items()})}."
    verdict, counts = "inconclusive", f"With fewer than {MIN_SEEDS} seeds, this cannot be told from a training's luck."
    if total := len(tested):
        needed = {"some": 1, "most": total // 2 + 1, "all": total}[extent]
        agree = sum(case.p_for * (total - needed + 1) <= LEVEL for case in tested.values())
        disagree = sum(case.p_against * needed <= LEVEL for case in tested.values())
        verdict = "supported" if agree >= needed else "contradicted" if disagree > total - needed else verdict
        counts = f"Significantly for it: {agree} of {total}, with {needed} needed; against it: {disagree}."
        if total < len(cases):
            counts += f" Left out, with fewer than {MIN_SEEDS} seeds: {len(cases) - total} more."
    return Claim(section, claim, verdict, f"{sizes} {counts} {remark}".strip())


def describe(values: Mapping[str, float]) -> str:
    """Return named fractions in hundredths: each of a few, or else the median and the extremes."""
    names = sorted(values, key=values.__getitem__)
    each = [f"{100 * values[name]:+.2f} ({name})" for name in names]
    if len(each) <= 3:
        return ", ".join(each)
    return f"median {100 * np.median(list(values.values())):+.2f}, from {each[0]} to {each[-1]}"


def measured(table: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Return each row's values in some columns and the last one's standard error, from its interval's longer arm."""
    value, low, high = (table[column].to_numpy(float) for column in (columns[-1], "low", "high"))
    errors = np.maximum(high - value, value - low) / 1.96
    return zip(*(table[column].tolist() for column in columns), errors.tolist(), strict=True)
