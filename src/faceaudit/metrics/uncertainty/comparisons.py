"""Compare two models on the same resamples, and judge whether an error rate got better or worse."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from faceaudit.errors import Fault
from faceaudit.metrics.catalogue import METRICS, with_failures
from faceaudit.metrics.faults import setup_table
from faceaudit.metrics.findings import Finding, Findings, Key, typed_table
from faceaudit.metrics.frames import ALL
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.rates import Z, difference_interval
from faceaudit.metrics.uncertainty.verdicts import with_its_failures

BETTER, WORSE, UNDECIDED = "better", "worse", "undecided"
NOT_COMPARABLE = "not comparable"
_FITTED = ("fmr", "fpir")


class Resampled(NamedTuple):
    """What a comparison needs of a mean. It says nothing of any person, so it may be stored and passed on.

    Attributes:
        people: Their effective number.
        deviations: Each resample's distance from the value.
    """

    value: float
    people: float
    deviations: np.ndarray


Judged = dict[Key, Resampled]
"""A model's error rates that get verdicts, with failures counted. The keys have no operating point."""


def judged_rates(findings: Findings) -> Judged:
    """Return the rates on which a model is compared: overall and for each group. A broken set-up has none."""
    if not any(finding.verdict.name for finding in findings.values()):
        return {}
    return {
        key._replace(operating_point=None): Resampled(
            rate.value, rate.mean.design.freedom + 1, rate.error * rate.scores
        )
        for key in findings
        if METRICS[key.metric].error and (key.by == ALL or key.group != ALL)
        if (rate := findings[with_its_failures(key, findings)].rate)
    }


def changes(ours: Judged, theirs: Judged, *, one_fmr: bool, comparisons: int = 1) -> dict[Key, str]:
    """Return whether each rate is better or worse than the reference's, or undecided.

    An equal model is called worse somewhere, in any of so many `comparisons`, in about 2.5% of audits, and better as
    often. The overall rates share one half of that, and the groups' rates the other.

    Args:
        one_fmr: Whether both thresholds were fitted to one FMR, so that the overall FMRs say nothing of the models.
    """
    shared = [key for key in ours if key in theirs and not (one_fmr and key.by == ALL and key.metric in _FITTED)]
    overall = sum(key.by == ALL for key in shared)
    verdicts = {}
    for key in shared:
        z = -ndtri(0.0125 / comparisons / (overall if key.by == ALL else len(shared) - overall))
        difference = ours[key].value - theirs[key].value
        improved = (difference > 0) == bool(METRICS[key.metric].higher_is_better)
        decided = abs(difference) > z * _null_error(ours[key], theirs[key])
        verdicts[key] = UNDECIDED if not decided else BETTER if improved else WORSE
    return verdicts


def _null_error(one: Resampled, other: Resampled) -> float:
    """Return the standard error of a difference if each person were as likely to fare better as worse.

    For independent rows this gives McNemar's test. A difference that rests on k people is at most the square root of
    k standard errors, however many pairs they have.
    """
    variance = np.mean((one.deviations - other.deviations) ** 2)
    return float(np.sqrt(variance + (one.value - other.value) ** 2 / max(min(one.people, other.people), 1)))


def comparison_table(models: Mapping[str, Findings], references: Mapping[str, str]) -> pd.DataFrame:
    """Return each model's findings minus its reference's, on the same resamples, wherever both have a value."""
    rows = (
        (str(model), str(reference), *row)
        for model, reference in references.items()
        if model != reference
        for row in _differences(models[model], models[reference])
    )
    return typed_table(rows, "comparison")


def _differences(ours: Findings, theirs: Findings) -> Iterator[tuple[Any, ...]]:
    rates, points = (
        (judged_rates(ours), judged_rates(theirs)),
        {key.operating_point for key in (*ours, *theirs) if key.metric in _FITTED},
    )
    verdicts = changes(*rates, one_fmr=is_one_fmr(points))
    reference = {_at_any_threshold(key): finding for key, finding in theirs.items()}
    plain = {with_failures(metric): metric for metric in METRICS}
    for key, one in ours.items():
        other = reference.get(_at_any_threshold(key), Finding())
        if one.rate and other.rate:
            low, high = difference_interval(one.rate, other.rate)
        elif one.draws is not None and other.draws is not None:
            low, high = np.quantile(one.draws - other.draws, [0.025, 0.975])
        else:
            continue
        # As in `metrics`, the verdict on a rate with its failures stands on both rows.
        difference, judged = one.value - other.value, Key(key.by, key.group, plain.get(key.metric, key.metric))
        verdict = verdicts.get(judged)
        if (
            verdict in (BETTER, WORSE)
            and low < 0 < high
            and difference == rates[0][judged].value - rates[1][judged].value
        ):
            reach = Z * _null_error(rates[0][judged], rates[1][judged])  # With few errors, the test is the sharper.
            low, high = (difference - reach, high) if difference > 0 else (low, difference + reach)
        yield *key, difference, min(low, difference), max(high, difference), verdict


def is_one_fmr(operating_points: Iterable[str | None]) -> bool:
    """Return whether some operating points are all the same target FMR, or FPIR."""
    points = set(operating_points)
    return len(points) == 1 and str(points.pop()).startswith(("FMR", "FPIR"))


def _at_any_threshold(key: Key) -> Key:
    """Return a key under which models meet though each has a threshold of its own."""
    return key if key.metric == "tar" else key._replace(operating_point=None)


def judged_tables(
    models: Mapping[str, Findings],
    faults: Mapping[str, Fault | None],
    statistics: Statistics,
    references: Mapping[str, str] | None = None,
) -> dict[str, pd.DataFrame]:
    """Return the tables that every task has beside its metrics. By default, each model is compared with the first."""
    return {
        "comparison": comparison_table(
            models, dict.fromkeys(models, next(iter(models))) if references is None else references
        ),
        "resamples": resamples_table(models),
        "setup": setup_table(faults, statistics),
    }


def resamples_table(models: Mapping[str, Findings]) -> pd.DataFrame:
    """Return every model's judged rates with their resamples, from which another audit can be compared with this."""
    rows = (
        (str(model), *key[:3], rate.value, rate.people, rate.deviations.astype(np.float32))
        for model, findings in models.items()
        for key, rate in judged_rates(findings).items()
    )
    return typed_table(rows, "resamples")


def stored_rates(resamples: pd.DataFrame) -> Judged:
    """Return one model's rows of `resamples_table` as they were."""
    rows: Iterator[Any] = resamples.itertuples()
    return {
        Key(row.by, row.group, row.metric): Resampled(row.value, row.people, np.asarray(row.deviations, float))
        for row in rows
    }
