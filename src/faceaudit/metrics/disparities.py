"""Measure how unevenly errors fall on the groups. Each measure takes rates with the groups on the last axis."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from math import nan

import numpy as np
from scipy.special import ndtri

from faceaudit.errors import UserError
from faceaudit.metrics.findings import Finding
from faceaudit.metrics.frames import ALL
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.rates import Rate, difference_interval, wilson

_STEPS = np.linspace(0, 1, 9)  # from an even model to the one observed
_UNBOUNDED = 1e300
_TOO_FEW_GROUPS = "Fewer than two groups have a value."


def std(rates: np.ndarray) -> np.ndarray:
    """Return the population standard deviation."""
    return rates.std(axis=-1)


def gap(rates: np.ndarray) -> np.ndarray:
    """Return the highest rate minus the lowest."""
    return np.ptp(rates, axis=-1)


def max_over_min(rates: np.ndarray) -> np.ndarray:
    """Return the highest rate over the lowest: for error rates, the skewed error ratio (SER)."""
    return rates.max(axis=-1) / rates.min(axis=-1)


def max_over_geomean(rates: np.ndarray) -> np.ndarray:
    """Return the highest rate over the geometric mean, as NIST's demographic summaries report it."""
    return np.exp(-np.log(rates / rates.max(axis=-1, keepdims=True)).mean(axis=-1))


def gini(rates: np.ndarray) -> np.ndarray:
    """Return the Gini coefficient, scaled to reach 1 for any number of groups; 0 for rates that are all equal."""
    groups = rates.shape[-1]
    below = np.arange(1, groups)
    differences = np.diff(np.sort(rates, axis=-1), axis=-1) @ (below * (groups - below))
    return differences / np.maximum((groups - 1) * rates.sum(axis=-1), 1 / _UNBOUNDED)


def discrepancy(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    """Return one minus the fairness discrepancy rate (FDR), with both kinds of error weighed equally."""
    return (gap(fmr) + gap(fnmr)) / 2


def garbe(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    """Return the Gini aggregation rate for biometric equitability (Howard et al., arXiv 2203.05051), with alpha 0.5."""
    return (gini(fmr) + gini(fnmr)) / 2


def inequity_rate(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
    """Return the geometric mean of the two kinds of error's highest rate over their lowest."""
    return np.sqrt(max_over_min(fmr) * max_over_min(fnmr))


def summarise_accuracies(values: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    """Summarise the groups' accuracies as Table 1 of Huber, Boutros and Damer (arXiv 2501.16896) does.

    Args:
        values: One accuracy per group, as fractions; or in percent, which any value above 1 is taken to mean.

    Returns:
        The mean and the population standard deviation, in the unit of `values`, and the skewed error ratio: the
        highest error over the lowest, NaN if a group has no errors.
    """
    accuracies = np.asarray(values, dtype=np.float64)
    if accuracies.ndim != 1 or len(accuracies) < 2 or not ((accuracies >= 0) & (accuracies <= 100)).all():
        raise UserError("Give the accuracies of at least two groups, all as fractions or all in percent.")
    errors = (100 if accuracies.max() > 1 else 1) - accuracies
    return float(accuracies.mean()), float(std(accuracies)), float(max_over_min(errors)) if errors.all() else nan


class GroupErrors:
    """One error rate of every group that has it."""

    def __init__(self, errors: Mapping[str, Finding], statistics: Statistics) -> None:
        self.rates = {
            group: finding.rate for group, finding in errors.items() if group != ALL and isinstance(finding.rate, Rate)
        }
        self.missing = [group for group in errors if group != ALL and group not in self.rates]
        self.values = np.array([rate.value for rate in self.rates.values()])
        self._trials = np.array([rate.trials for rate in self.rates.values()])
        self._statistics = statistics

    @cached_property
    def draws(self) -> np.ndarray:
        """The resamples: (resamples, groups)."""
        return np.stack([rate.draws for rate in self.rates.values()]).T

    @cached_property
    def models(self) -> np.ndarray:
        """The rates of models interpolated from one with equal errors to the one observed: (steps, groups)."""
        even = np.average(self.values, weights=self._trials)
        return np.clip(even + _STEPS[:, None] * (self.values - even), 0, 1)

    @cached_property
    def simulated(self) -> np.ndarray:
        """What each of those models would show on samples of this size: (steps, resamples, groups)."""
        trials = np.maximum(self._trials.round(), 1).astype(np.int64)
        random = np.random.default_rng([self._statistics.seed, trials.sum()])
        shape = (len(trials), len(_STEPS), self._statistics.resamples)
        counts = random.binomial(trials[:, None, None], self.models.T[..., None], shape)
        return np.moveaxis(counts, 0, -1) / trials

    def worst(self) -> Finding:
        """Return the highest rate. Its lower limit allows for its having been picked as the highest."""
        if not self.rates:
            return Finding(note="No group has a value.")
        z = ndtri(0.025 / len(self.rates))
        low = max(float(wilson(rate.value, rate.trials, z)) for rate in self.rates.values())
        high = max(rate.interval[1] for rate in self.rates.values())
        worst = self.values.max()
        names = [group for group, rate in self.rates.items() if rate.value == worst]
        note = f"The worst group is {_join_names(names)}." if len(names) < len(self.rates) else ""
        return Finding(float(worst), low, high, note=note, draws=self.draws.max(axis=1)).with_note(left_out_note(self))

    def even_model(self, measure: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float, str]:
        """Return the median and 95th percentile of a measure for a model with no bias, and why either is missing."""
        if len(self.rates) < 2:
            return nan, nan, _TOO_FEW_GROUPS
        if not self.values.any():
            return nan, nan, "No group made an error."
        limits = np.quantile(_bounded(measure, self.simulated[0]), [0.5, 0.95], method="higher")
        median, high = np.where(limits < _UNBOUNDED, limits, nan)
        return median, high, "At this sample size some group would often make no errors." if np.isnan(high) else ""


def unevenness(measure: Callable[..., np.ndarray], *errors: GroupErrors) -> Finding:
    """Return the value and interval of a measure that grows as the groups' rates move apart.

    Noise alone moves rates apart, so the percentiles of the resamples would never include an even model. They give
    the upper limit only. The lower limit is the measure of the most even model, on the line from an even one to the
    one observed, that would show as much as was observed in 2.5% of samples. With two kinds of error, either
    may also be even while the other is not.
    """
    if any(len(kind.rates) < 2 for kind in errors):
        return Finding(note=_TOO_FEW_GROUPS)
    value = float(_bounded(measure, *(kind.values for kind in errors)))
    if value == _UNBOUNDED:
        flawless = [group for kind in errors for group, rate in kind.rates.items() if not rate.value]
        return Finding(note=f"The ratio is undefined, since there are no errors for {_join_names(flawless)}.")
    draws = _bounded(measure, *(kind.draws for kind in errors))
    even, line = np.zeros(len(_STEPS), int), np.arange(len(_STEPS))
    low = value
    for path in [(line,)] if len(errors) == 1 else [(line, line), (line, even), (even, line)]:
        kinds = list(zip(errors, path, strict=True))
        simulated = _bounded(measure, *(kind.simulated[steps] for kind, steps in kinds))
        shown = np.quantile(simulated, 0.975, axis=1, method="higher")
        if (enough := shown >= value).any():
            near = slice(max(int(enough.argmax()) - 1, 0), int(enough.argmax()) + 1)
            measures = _bounded(measure, *(kind.models[steps] for kind, steps in kinds))
            low = min(low, float(np.interp(value, shown[near], measures[near])))
    high = np.quantile(draws, 0.975)
    return Finding(value, low, max(float(high), value), note=left_out_note(*errors), draws=draws)


def accuracy_measures(errors: GroupErrors) -> dict[str, Finding]:
    """Return the measures across the groups' accuracies, by metric."""
    found = {
        "std": unevenness(std, errors),
        "ser": unevenness(max_over_min, errors),
        "gap": unevenness(gap, errors),
        "worst_error": errors.worst(),
    }
    names = {group.casefold(): group for group in [*errors.rates, *errors.missing]}
    if {"female", "male"} <= names.keys():
        female, male = errors.rates.get(names["female"]), errors.rates.get(names["male"])
        found["disparity"] = (
            Finding(female.value - male.value, *difference_interval(female, male), draws=female.draws - male.draws)
            if female and male
            else Finding(note="It needs an accuracy for both female and male.")
        )
    return found


def threshold_measures(fmr: GroupErrors, fnmr: GroupErrors) -> dict[str, Finding]:
    """Return the measures across the groups' error rates at one threshold, by metric."""
    return {
        "fdr": unevenness(discrepancy, fmr, fnmr).complement(),
        "garbe": unevenness(garbe, fmr, fnmr),
        "inequity_rate": unevenness(inequity_rate, fmr, fnmr),
        "fmr_max_geomean": unevenness(max_over_geomean, fmr),
        "fnmr_max_geomean": unevenness(max_over_geomean, fnmr),
        "worst_fmr": fmr.worst(),
        "worst_fnmr": fnmr.worst(),
    }


def left_out_note(*errors: GroupErrors) -> str:
    """Return a note that names the groups which a measure across groups leaves out for lack of a value."""
    missing = [group for kind in errors for group in kind.missing]
    return f"Left out where they have no value: {_join_names(missing)}." if missing else ""


def _bounded(measure: Callable[..., np.ndarray], *rates: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(measure(*rates), nan=_UNBOUNDED, posinf=_UNBOUNDED)


def _join_names(groups: list[str], most: int = 5) -> str:
    names = list(dict.fromkeys(groups))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
