"""Test the claims of "Frequency Matters"."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import hypot, nan, sqrt

import numpy as np
import pandas as pd

from faceaudit.papers.claims.cases import (
    MIN_SEEDS,
    UNKNOWN,
    Case,
    Claim,
    Noise,
    any_of,
    describe,
    estimate,
    judge,
    measured,
)

_SAME_GROUP = {"black": "african", "white": "caucasian", "east asian": "asian"}
_LOWEST = slice(2)

View = tuple[str, str]
"""A data set and a grouping."""
Bands = dict[tuple[str, View], dict[str, np.ndarray]]
"""For each model and view, each group's values and their standard errors: (2, bands)."""
Measure = Callable[[str, View, str], tuple[float, float]]
"""From a model, a view and a group to a value, and the standard error of its difference from the baseline's."""


def _group(name: str) -> str:
    return _SAME_GROUP.get(name.casefold(), name.casefold())


def _bands(table: pd.DataFrame, column: str) -> Bands:
    rows: dict[tuple[str, View, str], list[tuple[int, float, float]]] = defaultdict(list)
    for model, dataset, by, group, *values in measured(table, "model", "dataset", "by", "group", "band", column):
        rows[model, (dataset, by), group].append(tuple(values))
    bands: Bands = defaultdict(dict)
    for (model, view, group), found in rows.items():
        if np.isfinite(array := np.array(sorted(found)).T[1:]).all():
            bands[model, view].setdefault(_group(group), array)
    return dict(bands)


def _gap(groups: Mapping[str, np.ndarray], group: str) -> np.ndarray:
    """Return a group's values minus the mean of the other groups', and their standard errors: (2, bands)."""
    others = np.array([values for name, values in groups.items() if name not in (group, "all")])
    if group not in groups or not len(others):
        return np.full((2, 1), nan)
    value, error = groups[group]
    return np.array([value - others[:, 0].mean(0), np.hypot(error, np.hypot.reduce(others[:, 1]) / len(others))])


class Verifiers:
    """The verifiers' results on all data sets and groupings, in the study's order.

    Args:
        left_out: Each verifier that never saw a group, with that group.
        repeats: The verifiers that differ from the baseline only in their seed.
    """

    def __init__(
        self, tables: Mapping[str, pd.DataFrame], left_out: Mapping[str, str], repeats: Sequence[str] = ()
    ) -> None:
        self._left_out = {model: _group(group) for model, group in left_out.items()}
        self._baselines = ["baseline", *repeats]
        self._values, self._errors = {}, {}
        keys = ("model", "dataset", "by", "group", "metric")
        for model, dataset, by, group, metric, value, _ in measured(tables["metrics"], *keys, "value"):
            self._values[model, (dataset, by), _group(group), metric] = value
        for model, dataset, by, group, metric, _, error in measured(tables["comparison"], *keys, "difference"):
            self._errors[model, (dataset, by), _group(group), metric] = error
        self._importance = _bands(tables["frequency"][tables["frequency"]["pairs"] == "all"], "importance")
        self._changes = _bands(tables["band_differences"], "difference")
        self._tests = tables["band_tests"]
        self._extra = {*repeats, *(["control"] if left_out else [])}

    def claims(self) -> Iterator[Claim]:
        """Yield each claim with its verdict."""
        yield self._against_baseline(
            "5.1, Table 1",
            "Leaving a group out of training lowers the accuracy on that group.",
            self._error_rate,
            "The accuracy that the unseen group loses",
            every=True,
        )
        yield self._against_baseline(
            "5.1, Table 1",
            "Leaving a group out mostly makes the groups' accuracies more uneven.",
            self._spread,
            "The rise in the accuracies' standard deviation",
        )
        yield judge(
            "5.2",
            "Different frequencies matter for different groups.",
            "most",
            self._groups_differ(),
            "A model's largest difference in a band's importance between a group and the others",
            "model that is explained on several groups",
        )
        for group, name, lead in (("African", "The two lowest", self._low_lead), ("Asian", "High", self._high_lead)):
            yield judge(
                "5.2, 5.3",
                f"{name} bands mostly matter more for {group} faces than for others.",
                "most",
                self._each_model(_group(group), lead),
                f"These bands' importance for {group} faces minus that for the other groups",
                f"model that is explained on {group} faces and on others",
            )
        yield judge(
            "5.3",
            "Low bands matter more than high ones to every model.",
            "all",
            self._each_model("all", self._lower_half),
            "The importance of the lower half of the bands minus that of the upper",
            "explained model",
        )
        yield self._against_baseline(
            "5.3, Figures 3 and 4",
            "On the group that it never saw, a biased model mostly relies more on low bands than the baseline does.",
            self._low_importance,
            "The rise in the two lowest bands' importance",
            explained=True,
        )
        yield self._against_baseline(
            "5.3, 6",
            "Bias mostly widens the difference in importance between the unseen group and the others.",
            self._width,
            "The widening, summed over the three lowest bands",
            explained=True,
        )

    def _against_baseline(
        self, section: str, claim: str, measure: Measure, effect: str, *, every: bool = False, explained: bool = False
    ) -> Claim:
        """Judge whether a measure rises in the models without a group, each in the first view that has its group."""
        if explained:
            views = [(model, view, group) for (model, view), groups in self._changes.items() for group in groups]
        else:
            views = [key[:3] for key in self._values if key[3] == "accuracy" and np.isfinite(self._values[key])]
        cases, controls = {}, {}
        for model, view, group in views:
            if self._left_out.get(model) == group and model not in cases:
                mean, spread, count = self._between_seeds(measure, view, group)
                value, error = measure(model, view, group)
                noise = Noise(spread * sqrt(1 + 1 / count), count - 1) if count >= MIN_SEEDS else UNKNOWN
                cases[model] = estimate(value - mean, error, noise)
                if np.isfinite(control := measure("control", view, group)[0]):
                    controls[group] = control - mean
        remark = f"The same for the control, with as many people from all groups: {describe(controls)}."
        needs = f"model that was trained without a group and {'explained' if explained else 'tested'} on it"
        return judge(section, claim, "all" if every else "most", cases, effect, needs, remark=remark * bool(controls))

    def _between_seeds(self, measure: Measure, view: View, group: str) -> tuple[float, float, int]:
        """Return the mean and the standard deviation of a measure over the baselines, and how many have it."""
        values = [value for model in self._baselines if np.isfinite(value := measure(model, view, group)[0])]
        return np.mean(values or [nan]).item(), np.std(values, ddof=1).item() if values[1:] else nan, len(values)

    def _each_model(self, group: str, measure: Measure) -> dict[str, Case]:
        """Return a case for each model, from the first view with the group. Trained ones add the seeds' variance."""
        cases = {}
        for (model, view), groups in self._importance.items():
            if group in groups and model not in self._extra and model not in cases:
                _, spread, count = self._between_seeds(measure, view, group)
                seeded = count >= MIN_SEEDS and (model == "baseline" or model in self._left_out)
                cases[model] = estimate(*measure(model, view, group), *[Noise(spread, count - 1)] * seeded)
        return cases

    def _groups_differ(self) -> dict[str, Case]:
        """Return a case for each model. The p-values are corrected within a view already, and here for the views."""
        views: dict[str, dict[View, tuple[float, float]]] = defaultdict(dict)
        columns = (self._tests[name].tolist() for name in ("model", "dataset", "by", "difference", "p_value"))
        for model, dataset, by, difference, p_value in zip(*columns, strict=True):
            if model not in self._extra and np.isfinite(p_value):
                size, least = views[model].get((dataset, by), (0, 1))
                views[model][dataset, by] = max(size, abs(difference)), min(least, p_value)
        return {model: any_of([Case(*found, 1) for found in own.values()]) for model, own in views.items()}

    def _error_rate(self, model: str, view: View, group: str) -> tuple[float, float]:
        key = (model, view, group, "accuracy")
        return 1 - self._values.get(key, nan), self._errors.get(key, nan)

    def _spread(self, model: str, view: View, group: str) -> tuple[float, float]:
        key = (model, view, "all", "std")
        return self._values.get(key, nan), self._errors.get(key, nan)

    # Below, the sum of some bands' errors bounds the error of their sum.

    def _low_lead(self, model: str, view: View, group: str) -> tuple[float, float]:
        return tuple(_gap(self._importance.get((model, view), {}), group)[:, _LOWEST].sum(axis=1))

    def _high_lead(self, model: str, view: View, group: str) -> tuple[float, float]:
        gap = _gap(self._importance.get((model, view), {}), group)
        return tuple(gap[:, gap.shape[1] // 2 :].sum(axis=1))

    def _lower_half(self, model: str, view: View, group: str) -> tuple[float, float]:
        values, errors = _own(self._importance, model, view, group)
        half = len(values) // 2
        return values[:half].sum() - values[-half:].sum(), errors.sum()

    def _low_importance(self, model: str, view: View, group: str) -> tuple[float, float]:
        importance, change = (_own(table, model, view, group) for table in (self._importance, self._changes))
        return importance[0, _LOWEST].sum(), change[1, _LOWEST].sum()

    def _width(self, model: str, view: View, group: str) -> tuple[float, float]:
        """Return the size of the gap, which moves by the group's change minus the others'."""
        (gap, _), (before, error), (_, change_error) = (
            _gap(table.get((name, view), {}), group)[:, :3]
            for table, name in ((self._importance, model), (self._importance, "baseline"), (self._changes, model))
        )
        # Where the gap changes its sign, the two models' shared error no longer cancels.
        return np.abs(gap).sum(), hypot(change_error.sum(), 2 * (error * (gap * before < 0)).sum())


def _own(bands: Bands, model: str, view: View, group: str) -> np.ndarray:
    return bands.get((model, view), {}).get(group, np.full((2, 1), nan))
