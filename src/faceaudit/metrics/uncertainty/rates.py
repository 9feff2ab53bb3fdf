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

    def complement(self) -> "Rate":
        """Return one minus this rate."""
        return replace(self, value=1 - self.value, scores=-self.scores)


def correlations(rates: Sequence[Rate]) -> np.ndarray:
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


def difference_interval(one: Rate, other: Rate) -> tuple[float, float]:
    """Return the 95% interval of `one - other`.

    The rates' own limits are combined as in Newcombe (1998), with the correlation that their resamples show.
    """
    correlation = 0.0
    if one.error and other.error and min(one.mean.design.freedom, other.mean.design.freedom) >= 1:
        s, t = one.error, other.error
        variance = np.mean((s * one.scores - t * other.scores) ** 2)
        correlation = float(np.clip((s**2 + t**2 - variance) / (2 * s * t), -1, 1))
    z = np.array([-Z, Z])
    x = np.abs(wilson(one.value, one.trials, z) - one.value)
    y = np.abs(wilson(other.value, other.trials, -z) - other.value)
    unseen = max(correlation, 0) * Z**2 / (one.trials * other.trials)  # two rates that agree on every row may differ
    reach = np.sign(z) * np.sqrt(x**2 + y**2 - 2 * correlation * x * y + unseen)
    low, high = np.clip(one.value - other.value + reach, -1, 1)
    return float(low), float(high)
