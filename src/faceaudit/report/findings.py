"""Put a table of metrics into plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.settings import Statistics
from faceaudit.report.wording import listed, percent, times

_RATES = {name: metric.error for name, metric in METRICS.items() if metric.error}
_RUN = ["model", "seed"]
MOST_MODELS_IN_FULL = 2


@dataclass(frozen=True)
class Sentence:
    """A finding. `tone` is a verdict, or empty."""

    text: str
    tone: str = ""


def findings(metrics: pd.DataFrame, statistics: Statistics) -> Iterator[Sentence]:
    """Describe one data set's results: overall, then group by group, then the images that failed.

    A model without verdicts, whose set-up is broken, is left out.
    """
    judged = metrics[metrics.groupby(_RUN, dropna=False)["verdict"].transform("count") > 0]
    runs, limit = judged.groupby(_RUN, sort=False, dropna=False), f"{100 * statistics.tolerance:g}%"
    if len(broken := metrics.loc[~metrics.index.isin(judged.index), "model"].unique()):
        yield Sentence(f"The set-up of {listed(broken)} is broken, so nothing follows about the groups.", "no verdict")
    if len(runs) <= MOST_MODELS_IN_FULL:
        for (model, _), own in runs:
            yield from _overall(own[own["by"] == "all"], "The system" if model == "scores" else model, statistics)
            for by, rows in own[own["by"] != "all"].groupby("by", sort=False):
                yield from _verdicts(
                    rows, f"By {by}" if len(runs) == 1 else f"For {model} by {by}", statistics.tolerance
                )
    else:
        overall = judged[(judged["by"] == "all") & (judged["metric"] == "accuracy")].dropna(subset="value")
        if len(overall):
            worst, best = (overall.sort_values("value").iloc[end] for end in (0, -1))
            yield Sentence(
                f"Accuracy ranges from {percent(worst['value'])} ({worst['model']}) to {percent(best['value'])} "
                f"({best['model']}) over {len(runs)} models."
            )
        for by, rows in judged[(judged["by"] != "all") & judged["metric"].isin(_RATES)].groupby("by", sort=False):
            yield _tally(rows, by, len(runs), limit)
    yield from _images(metrics, "failure_to_detect", "gave no face to use", "Verdicts count them as errors.")
    if metrics.loc[metrics["metric"] == "failure_to_detect", "value"].isna().all():
        yield from _failed_comparisons(metrics)
    yield from _images(metrics, "several_faces", "show several faces", "The central one that is not tiny was used.")


def _with_interval(value: float, low: float, high: float) -> str:
    return f"{percent(value)} (95% interval {percent(low)} to {percent(high)})"


def _overall(rows: pd.DataFrame, model: str, statistics: Statistics) -> Iterator[Sentence]:
    found: dict[str, Any] = {row.metric: row for row in rows.dropna(subset="value").itertuples()}
    if {"fmr", "fnmr", "threshold"} <= found.keys():
        origin = "as given" if statistics.threshold is not None else f"fitted to an {found['fmr'].operating_point}"
        origin += ", which was chosen to suit the number of pairs" * (
            statistics.threshold is None and not statistics.fmr
        )
        yield Sentence(
            f"{model} accepts {percent(found['fmr'].value)} of the impostor pairs and rejects "
            f"{percent(found['fnmr'].value)} of the genuine ones, at a threshold of {found['threshold'].value:.4g} "
            f"for all groups, {origin.replace('FMR', 'FMR of')}."
        )
    if accuracy := found.get("accuracy"):
        value = _with_interval(accuracy.value, accuracy.low, accuracy.high)
        verifier = (rows["metric"] == "fmr").any()
        yield Sentence(
            f"Benchmark accuracy, which is at the best thresholds and not at that one, is {value}."
            if verifier
            else f"{model} has an accuracy of {value}."
        )


def _name(metric: str, rows: pd.DataFrame) -> str:
    return (
        "error at the best thresholds" if metric == "accuracy" and (rows["metric"] == "fmr").any() else _RATES[metric]
    )


def _against_reference(row: Any, rows: pd.DataFrame) -> str:
    """Say what a group's error rate is, with its failures, and how it stands to its reference's."""
    counted = rows[(rows["metric"] == f"{row.metric}_with_failures") & (rows["group"] == row.group)]
    judged = next(counted.dropna(subset="verdict").itertuples(), row)
    rate, plain = (judged.value, judged.low, judged.high), row.value
    if METRICS[row.metric].higher_is_better:
        rate, plain = (1 - judged.value, 1 - judged.high, 1 - judged.low), 1 - plain
    text = f"the {_name(row.metric, rows)} for {row.group} is {_with_interval(*rate)}"
    if judged.total != row.total:
        text += f" with its failures{f', and {percent(plain)} without' * pd.notna(plain)}"
    return f"{text}: {times(row.ratio, row.ratio_low, row.ratio_high, f'that for {row.reference_group}')}"


def _rates_of(some: pd.DataFrame, rows: pd.DataFrame) -> str:
    """Name some of the rates, such as `the false match rate for A and B`."""
    groups = some.groupby("metric", sort=False)["group"].agg(listed)
    return ", and ".join(
        f"the {listed([_name(metric, rows) for metric in groups.index[groups == names]])} for {names}"
        for names in groups.unique()
    )


def _verdicts(rows: pd.DataFrame, lead: str, tolerance: float) -> Iterator[Sentence]:
    limit = f"{100 * tolerance:g}%"
    rates = pd.concat([rows[rows["metric"] == metric] for metric in _RATES])
    for row in rates[rates["verdict"] == "exceeds"].sort_values("ratio_low", ascending=False).itertuples():
        yield Sentence(f"{lead}, {_against_reference(row, rows)}.", "exceeds")
    if len(undecided := rates[rates["verdict"] == "too little data"]):
        text = f"{lead}, there is too little data to judge {_rates_of(undecided, rows)}."
        for worst in undecided[undecided["ratio"] > 1 + tolerance].nlargest(1, "ratio_low").itertuples():
            text += f" The one to watch: {_against_reference(worst, rows)}."
            text += f" About {worst.data_needed:g} times the data would decide." * pd.notna(worst.data_needed)
        yield Sentence(text, "too little data")
    if len(within := rates[rates["verdict"] == "within"]):
        yield Sentence(
            f"{lead}, the tolerance of {limit} above the best group holds for {_rates_of(within, rows)}.", "within"
        )
    tested = rates[rates["group"] == "all"].dropna(subset="differs")
    if len(differing := [_name(metric, rows) for metric in tested.loc[tested["differs"].astype(bool), "metric"]]):
        yield Sentence(f"{lead}, the groups differ by more than chance in the {listed(differing)}.")
    elif len(tested):
        yield Sentence(f"{lead}, no difference between the groups stands out from chance.")
    for row in rows[rows["metric"] == "disparity"].dropna(subset="value").itertuples():
        yield Sentence(
            f"{lead}, male minus female accuracy is {100 * row.value:+.1f} points "
            f"({100 * row.low:+.1f} to {100 * row.high:+.1f})."
        )


def _tally(rows: pd.DataFrame, by: str, models: int, limit: str) -> Sentence:
    exceeding = rows[rows["verdict"] == "exceeds"].drop_duplicates(["model", "seed", "group"])
    if len(exceeding):
        groups = [
            f"{group} (under {listed(list(own)) if len(own) <= 2 else f'{len(own)} of {models} models'})"
            for group, own in exceeding.groupby("group", sort=False)["model"]
        ]
        return Sentence(
            f"By {by}, an error rate is more than {limit} above the best group's for {listed(groups)}.", "exceeds"
        )
    open_, judged = int((rows["verdict"] == "too little data").sum()), int(rows["verdict"].notna().sum())
    if open_:
        text = (
            f"By {by}, no group is shown to be more than {limit} worse, but {open_} of {judged} rates cannot be judged."
        )
        return Sentence(text, "too little data")
    return Sentence(f"By {by}, no group is more than {limit} worse than the best, under any model.", "within")


def _images(metrics: pd.DataFrame, metric: str, what: str, consequence: str) -> Iterator[Sentence]:
    """Count some kind of image, in all and in each group that has any, under the model that has the most."""
    rows = metrics[(metrics["metric"] == metric) & (metrics["errors"] > 0)]
    for total in rows[rows["by"] == "all"].nlargest(1, "errors").itertuples():
        own = rows[(rows["model"] == total.model) & (rows["group"] != "all")].drop_duplicates(["by", "group"])
        shares = [
            f"; by {by}, {listed([f'{percent(row.value)} for {row.group}' for row in groups.itertuples()], 4)}"
            for by, groups in own.sort_values("value", ascending=False).groupby("by")
        ]
        yield Sentence(f"{total.errors:,.0f} of {total.total:,.0f} images {what}{''.join(shares)}. {consequence}")


def _failed_comparisons(metrics: pd.DataFrame) -> Iterator[Sentence]:
    for model, rows in metrics[metrics["by"] == "all"].groupby("model", sort=False):
        totals = rows.groupby("metric")["total"].sum()
        if "fmr_with_failures" not in totals:
            continue
        tried = totals["fmr_with_failures"] + totals["fnmr_with_failures"]
        if failed := tried - totals["fmr"] - totals["fnmr"]:
            whose = "" if model == "scores" else f" by {model}"
            yield Sentence(f"{failed:,.0f} of {tried:,.0f} comparisons{whose} failed. Verdicts count them as rejected.")
