"""Compare two models on the same resamples, and judge whether an error rate got better or worse."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from faceaudit.metrics.catalogue import METRICS, with_failures
from faceaudit.metrics.findings import Finding, Findings, Key, typed_table
from faceaudit.metrics.frames import ALL
from faceaudit.metrics.uncertainty.rates import Resampled, difference_interval

BETTER, WORSE, UNDECIDED = "better", "worse", "undecided"
Judged = dict[Key, Resampled]
"""A model's error rates that get verdicts, with failures counted. The keys have no operating point."""


def judged_rates(findings: Findings) -> Judged:
    """Return the rates on which a model is compared: overall and for each group. A broken set-up has none."""
    if not any(finding.verdict.name for finding in findings.values()):
        return {}
    return {
        key._replace(operating_point=None): rate.resampled
        for key, finding in findings.items()
        if METRICS[key.metric].error and (key.by == ALL or key.group != ALL)
        if (rate := findings.get(key._replace(metric=with_failures(key.metric)), finding).rate)
    }


def changes(ours: Judged, theirs: Judged, comparisons: int = 1) -> dict[Key, str]:
    """Return whether each rate is better or worse than the reference's, or undecided.

    An equal model is called worse somewhere, in any of so many `comparisons`, in at most 5% of audits. The overall
    rates share one half of that, and the groups' rates the other.
    """
    shared = [key for key in ours if key in theirs]
    overall = sum(key.by == ALL for key in shared)
    verdicts = {}
    for key in shared:
        z = -float(ndtri(0.025 / comparisons / (overall if key.by == ALL else len(shared) - overall)))
        low, high = difference_interval(ours[key], theirs[key], z)
        up, down = (BETTER, WORSE) if METRICS[key.metric].higher_is_better else (WORSE, BETTER)
        verdicts[key] = up if low > 0 else down if high < 0 else UNDECIDED
    return verdicts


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
    verdicts = changes(judged_rates(ours), judged_rates(theirs))
    reference = {_at_any_threshold(key): finding for key, finding in theirs.items()}
    for key, one in ours.items():
        other = reference.get(_at_any_threshold(key), Finding())
        difference, judged = one.value - other.value, key._replace(operating_point=None)
        if one.rate and other.rate:
            low, high = difference_interval(one.rate.resampled, other.rate.resampled)
        elif one.draws is not None and other.draws is not None:
            low, high = np.quantile(one.draws - other.draws, [0.025, 0.975])
        else:
            continue
        if (plain := key.metric.removesuffix("_with_failures")) != key.metric == with_failures(plain):
            judged = judged._replace(metric=plain)  # As in `metrics`, the verdict stands on both rows.
        yield *key, difference, min(low, difference), max(high, difference), verdicts.get(judged)


def _at_any_threshold(key: Key) -> Key:
    """Return a key under which models meet though each has a threshold of its own."""
    return key if key.metric == "tar" else key._replace(operating_point=None)


def resamples_table(models: Mapping[str, Findings]) -> pd.DataFrame:
    """Return every model's judged rates with their resamples, from which another audit can be compared with this."""
    rows = (
        (str(model), *key[:3], *vars(replace(rate, scores=rate.scores.astype(np.float32))).values())
        for model, findings in models.items()
        for key, rate in judged_rates(findings).items()
    )
    return typed_table(rows, "resamples")


def stored_rates(resamples: pd.DataFrame) -> Judged:
    """Return one model's rows of `resamples_table` as they were."""
    rows: Iterator[Any] = resamples.itertuples()
    return {
        Key(row.by, row.group, row.metric): Resampled(
            row.value, row.error, row.trials, row.clustered, np.asarray(row.scores, float)
        )
        for row in rows
    }
