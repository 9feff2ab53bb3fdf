"""Compute confidence intervals for rates, their differences and their ratios, from effective sample sizes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit

from faceaudit.metrics.uncertainty.resampling import Mean

Z = 1.959963984540054  # the normal quantile of a 95% interval
# A few people make most errors, so a variance is less sure than its degrees of freedom say. This suits an excess
# kurtosis of 4. Without it, intervals cover as little as 82% where some people have many more images than others.
_HEAVY_TAILS = 3
_NO_LIMIT = 1e12


def wilson(rate: float, trials: Any, z: Any) -> Any:
    """Return Wilson's confidence limit `z` standard errors above a rate, or below it for negative `z`."""
    limit = (rate + z**2 / (2 * trials) + z * np.sqrt(rate * (1 - rate) / trials + (z / (2 * trials)) ** 2)) / (
        1 + z**2 / trials
    )
    return np.where(z < 0, np.clip(limit, 0, rate), np.clip(limit, rate, 1))


def clopper_pearson(rate: float, trials: Any, z: float) -> Any:
    """Return the exact confidence limit. It is wider than Wilson's, but holds its level at one or two errors."""
    if rate == (z > 0):
        return np.full(np.shape(trials), rate)
    return betaincinv(rate * trials + (z > 0), (1 - rate) * trials + (z < 0), ndtr(z))


@dataclass(frozen=True)
class Rate:
    """A proportion and its resamples.

    Attributes:
        error: Its standard error, as the resamples show it.
        scores: Each resample's distance from the value, in standard errors.
        mean: The mean that it was made from, with the threshold held still.
        shift: How far refitting the threshold moves it in each resample.
        counted: Whether it is a count of rows, which cannot be worth more trials than there are rows.
    """

    value: float
    error: float
    scores: np.ndarray
    mean: Mean
    shift: np.ndarray | float
    counted: bool

    @classmethod
    def from_mean(cls, mean: Mean, shift: np.ndarray | float = 0.0, *, counted: bool = True) -> "Rate":
        """Return the rate for a mean of values between 0 and 1.

        Refitting the threshold never narrows an interval, which thus holds both for the threshold as it is reported
        and for the one that the whole population would give.
        """
        deviations = mean.deviations + shift
        error = max(float(np.sqrt(np.mean(deviations**2))), float(mean.error))
        scores = deviations / error if error else mean.scores
        return cls(float(np.clip(mean.value, 0, 1)), error, scores, mean, shift, counted)

    @cached_property
    def trials(self) -> float:
        """The effective sample size: how many independent trials would give the same precision."""
        return float(self.trials_with(1.0))

    def trials_with(self, growth: np.ndarray | float) -> Any:
        """Return the effective sample size with `growth` times as many people, each with as many rows.

        The design effect is the resamples' variance over the binomial one, widened for few people as by Korn and
        Graubard (1998). Few errors say little about how errors cluster, so it is averaged with one imagined error that
        takes a whole cluster with it; with no errors, the trials are the clusters.
        """
        design, rarer, variance = self.mean.design, min(self.value, 1 - self.value), float(self.mean.error) ** 2
        trials = design.least
        if design.freedom >= 1:
            effect = max(variance * design.rows / (rarer * (1 - rarer)) if rarer else 1.0, float(self.counted))
            effect *= (stdtrit(design.freedom * growth / _HEAVY_TAILS, 0.975) / Z) ** 2
            errors = rarer * design.rows * growth
            trials = np.maximum(design.rows * (errors + 1) / (errors * effect + design.rows / design.clusters), trials)
        if self.error**2 > variance:
            level = min(max(rarer, self.error), 0.5)
            trials = 1 / (1 / trials + (self.error**2 - variance) / (level * (1 - level)))
        return trials * growth

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        low, high = wilson(self.value, self.trials, np.array([-Z, Z]))
        return float(low) if self.value > 0 else 0.0, float(high) if self.value < 1 else 1.0

    @cached_property
    def draws(self) -> np.ndarray:
        """The resamples, spread over the interval so that they stay between 0 and 1 and move even with no errors."""
        return wilson(self.value, self.trials, self.scores)

    def limits(self, z: float, growth: np.ndarray) -> np.ndarray:
        """Return the exact confidence limit `z` standard errors away, with so many times the people."""
        return clopper_pearson(self.value, self.trials_with(growth), z)

    def reach(self, z: np.ndarray) -> np.ndarray:
        """Return how far the confidence limits at `z` lie from the value."""
        return np.abs(wilson(self.value, self.trials, z) - self.value)

    def like(self, mean: Mean) -> "Rate":
        """Return a rate of the same kind for another mean, with the threshold held still."""
        return Rate.from_mean(mean, counted=self.counted)

    def complement(self) -> "Rate":
        """Return one minus this rate."""
        return replace(self, value=1 - self.value, scores=-self.scores)


@dataclass(frozen=True)
class Amount:
    """A mean without an upper bound, such as an error in years, with the same uses as a `Rate`.

    Its limits are Student's, on a logarithmic scale unless it is `signed`. Too few people leave it without any.
    """

    value: float
    error: float
    scores: np.ndarray
    mean: Mean
    signed: bool
    trials = np.inf

    @classmethod
    def from_mean(cls, mean: Mean, *, signed: bool) -> "Amount":
        """Return the amount for a mean."""
        return cls(float(mean.value), float(mean.error), mean.scores, mean, signed or not mean.value)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval, NaN where there is no limit."""
        low, high = (float(self.limits(z, np.ones(()))) for z in (-Z, Z))
        return (low, high) if high < _NO_LIMIT else (np.nan, np.nan)

    def limits(self, z: Any, growth: np.ndarray) -> np.ndarray:
        """Return the confidence limit `z` standard errors away, with so many times the people."""
        freedom = self.mean.design.freedom * growth
        step = stdtrit(freedom.clip(1) / _HEAVY_TAILS, ndtr(z)) * self.error / np.sqrt(growth)
        limit = self.value + step if self.signed else self.value * np.exp((step / self.value).clip(-50, 50))
        known = (freedom >= _HEAVY_TAILS) & (np.abs(limit) < _NO_LIMIT)
        return np.where(known, limit, np.where(np.less(z, 0), -_NO_LIMIT * self.signed, _NO_LIMIT))

    def reach(self, z: np.ndarray) -> np.ndarray:
        """Return how far the confidence limits at `z` lie from the value."""
        return np.abs(self.limits(z, np.ones(())) - self.value)

    def trials_with(self, growth: np.ndarray) -> np.ndarray:
        """Return no finite number of trials, since it is no count."""
        return np.full(growth.shape, self.trials)

    def like(self, mean: Mean) -> "Amount":
        """Return an amount of the same kind for another mean."""
        return Amount.from_mean(mean, signed=self.signed)


Estimate = Rate | Amount


def correlations(rates: Sequence[Estimate]) -> np.ndarray:
    """Return the correlations of the rates' resamples, (rates, rates); 0 where they cannot be estimated."""
    scores = np.stack([rate.scores * (rate.error > 0 and rate.mean.design.freedom >= 1) for rate in rates])
    return np.clip(scores @ scores.T / scores.shape[1], -1, 1)


def lowest_ratio(one: tuple[Any, Any], other: tuple[Any, Any], correlation: Any, unseen: Any) -> Any:
    """Return the lower confidence limit of one rate over another.

    It is the factor for which the lower limit of `one - factor * other`, as in `difference_interval`, is zero.

    Args:
        one, other: The first rate with its lower limit, and the second with its upper limit.
        unseen: z squared over the product of their trials, since two rates that agree on every row may yet differ.
    """
    (p, x), (q, y) = ((rate, np.abs(limit - rate)) for rate, limit in (one, other))
    middle, constant = p * q - correlation * x * y + np.maximum(correlation, 0) * unseen / 2, p**2 - x**2
    root = middle + np.sqrt(np.maximum(middle**2 - (q**2 - y**2) * constant, 0))
    return np.divide(constant, root, out=np.zeros_like(root), where=(root > 0) & (constant > 0))


def difference_interval(one: Estimate, other: Estimate) -> tuple[float, float]:
    """Return the 95% interval of `one - other`.

    The rates' own limits are combined as in Newcombe (1998), with the correlation that their resamples show.
    """
    correlation = 0.0
    if one.error and other.error and min(one.mean.design.freedom, other.mean.design.freedom) >= 1:
        s, t = one.error, other.error
        variance = np.mean((s * one.scores - t * other.scores) ** 2)
        correlation = float(np.clip((s**2 + t**2 - variance) / (2 * s * t), -1, 1))
    z = np.array([-Z, Z])
    x, y = one.reach(z), other.reach(-z)
    unseen = max(correlation, 0) * Z**2 / (one.trials * other.trials)  # two rates that agree on every row may differ
    reach = np.sign(z) * np.sqrt(x**2 + y**2 - 2 * correlation * x * y + unseen)
    limits = one.value - other.value + np.where(np.maximum(x, y) < _NO_LIMIT / 2, reach, np.nan)
    low, high = limits.clip(-1, 1) if isinstance(one, Rate) else limits
    return float(low), float(high)
