"""Put a table of metrics into plain sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log

from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS, TOO_LITTLE_DATA, WITHIN
from faceaudit.report.runs import Row, Run, error_of
from faceaudit.report.wording import Sentence, listed, number, percent, subject, times

MOST_MODELS_IN_FULL = 3
_ADVICE = {
    EXCEEDS: "Do not rely on the model for a group that it treats worse until the gap is explained. Check that group's "
    "photos and labels, then compare other models on the same faces.",
    TOO_LITTLE_DATA: "Test more people before you call a model fair",
    WITHIN: "Check that these faces resemble those in real use, and repeat the audit when the model changes.",
}


def findings(runs: Sequence[Run], tolerance: float) -> Iterator[Sentence]:
    """Yield every run's results on one data set: overall, group by group, and on the images that failed."""
    overall = [sentence for run in runs for sentence in _overall(run)]
    if len(overall) > 1:
        many = len(overall) > MOST_MODELS_IN_FULL
        overall = [_ranges(runs, lead=many), *(replace(sentence, lead=not many) for sentence in overall)]
    yield from overall
    for run in runs:
        rates = [row for row in run.rows if row["verdict"] and METRICS[row["metric"]].error]
        yield from _worst_off(run, rates, tolerance)
        for by in dict.fromkeys(row["by"] for row in rates):
            yield from _grouping(run, by, [row for row in rates if row["by"] == by], tolerance)
    yield from _failures(runs)


def rates_for_groups(run: Run, some: Sequence[Row], among: Sequence[Row]) -> str:
    """Return the names of some rates of one grouping, such as `the false match rate for A and B`."""
    groups: dict[str, list[str]] = {}
    for row in some:
        groups.setdefault(run.rate_name(row), []).append(row["group"])
    count, rates = len({row["group"] for row in among}), dict[str, list[str]]()
    for rate, names in groups.items():
        rates.setdefault(f"all {count} groups" if len(names) == count > 3 else listed(names), []).append(rate)
    return "; ".join(f"the {listed(names)} for {whose}" for whose, names in rates.items())


def operating_point(run: Run) -> str:
    """Return a verifier's threshold and where it comes from, as its own rows tell."""
    row = run.row("threshold")
    if not row or row["value"] is None:
        return "no threshold"
    point = row["operating_point"]
    origin = "as given" if point.startswith("threshold") else f"fitted to an {point.replace(' ', ' of ', 1)}"
    origin += " that suits the number of pairs" * ("was chosen" in (row["note"] or ""))
    return f"a threshold of {row['value']:.4g}, {origin}"


def _main_rows(run: Run) -> list[Row]:
    """Return a run's main rates over everybody."""
    main = {name for name, metric in METRICS.items() if metric.scope == "group"} - {"failure_to_detect"}
    rows = (row for row in run.rows if row["by"] == "all" and row["metric"] in main)
    return [row for row in rows if (run.judged(row) or row)["value"] is not None]


def _with_interval(run: Run, row: Row, of: str = "") -> str:
    """Return a rate as it is judged, with its interval, and what it would be without its failures."""
    judged = run.judged(row) or row
    value, low, high = (number(row["metric"], judged[column]) for column in ("value", "low", "high"))
    asides = [f"{low} to {high}"] * (judged["low"] is not None)
    if judged["total"] != row["total"] and row["value"] is not None:
        asides.append(f"{number(row['metric'], row['value'])} without the failures")
    return f"{value}{of} ({'; '.join(asides)})" if asides else value + of


def _overall(run: Run) -> Iterator[Sentence]:
    rows = _main_rows(run)
    used = [*rows, *(judged for row in rows if (judged := run.judged(row)) and judged["total"] != row["total"])]
    found = {row["metric"]: row for row in rows}
    if {"fmr", "fnmr"} <= found.keys():
        accepts = _with_interval(run, found["fmr"], " of the pairs of different people")
        rejects = _with_interval(run, found["fnmr"], " of the pairs of one person")
        text = f"{subject(run.name)} wrongly accepts {accepts} and wrongly rejects {rejects}"
        threshold = run.row("threshold")
        text += f", at {operating_point(run)}." if threshold else "."
        yield Sentence(text, topic="overall", rows=[*used, *filter(None, [threshold])], lead=True)
    elif rows:
        values = [f"the {_measure(run, row)} is {_with_interval(run, row)}" for row in rows]
        yield Sentence(f"Under {run.name}, {listed(values)}.", topic="overall", rows=used, lead=True)


def _measure(run: Run, row: Row) -> str:
    metric = METRICS[row["metric"]]
    return metric.label.lower() + run.condition(row) if metric.higher_is_better else run.rate_name(row)


def _ranges(runs: Sequence[Run], *, lead: bool) -> Sentence:
    """Return one sentence on the overall results of several runs."""
    values: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for run in runs:
        for row in _main_rows(run):
            if not (run.verifies and row["metric"] == "accuracy"):
                key = row["metric"], _measure(run, row)
                values.setdefault(key, []).append(((run.judged(row) or row)["value"], run.name))
    spans = []
    for (metric, name), found in values.items():
        low, high = (f"{number(metric, value)} for {run}" for value, run in (min(found), max(found)))
        same = number(metric, min(found)[0]) == number(metric, max(found)[0])
        spans.append(f"the {name} " + (f"is {number(metric, found[0][0])}" if same else f"runs from {low} to {high}"))
    models = "models" if len({run.model for run in runs}) == len(runs) else "runs"
    return Sentence(f"Over {len(runs)} {models}, {listed(spans)}.", topic="overall", lead=lead)


def _against_reference(run: Run, row: Row) -> str:
    """Return how a group's error rate stands to its reference's, with the rates themselves."""
    metric, reference = METRICS[row["metric"]], row["reference_group"]
    judged, other = run.judged(row) or row, run.judged(row, reference)
    ratio = row["ratio"], row["ratio_low"], row["ratio_high"]
    how = f"the {run.rate_name(row)} of {run.name} is {times(*ratio, f'that for {reference}')}"
    if metric.errs:
        how = f"{run.name} {metric.errs}{run.condition(row)} {times(*ratio, f'as often as for {reference}')}"
    if row["ratio"] is None and (row["ratio_low"] or 0) <= 1:  # Against no errors at all, a ratio would say nothing.
        how = f"the {run.rate_name(row)} of {run.name} is higher than for {reference}"
    rates = number(row["metric"], error_of(judged))
    theirs = (error_of(judged) or 0) / row["ratio"] if row["ratio"] else 0.0
    rates += f" against {number(row['metric'], theirs)}" if other else ""
    if judged["total"] != row["total"]:
        rates += " counting failures"
        rates += f", and {number(row['metric'], error_of(row))} without" * (row["value"] is not None)
    return f"{row['group']} (by {row['by']}), {how}: {rates}"


def _evidence(row: Row) -> float:
    """Return how far a ratio lies above 1, in lengths of its interval's lower arm; above 1, it is sure to."""
    ratio, low = row["ratio"], row["ratio_low"] or 0
    return log(ratio) / log(ratio / low) if ratio and 0 < low < ratio else low


def _errs_alone(run: Run, row: Row) -> bool:
    """Return whether a group without a ratio has errors, so that it is its reference that has none."""
    return bool(row["reference_group"] and error_of(run.judged(row) or row))


def _worst_off(run: Run, rates: Sequence[Row], tolerance: float) -> Iterator[Sentence]:
    """Yield each rate that exceeds the tolerance or, if none does, the one that comes nearest."""

    def weight(row: Row) -> float:
        """Return the ratio's lower limit. Errors at the threshold in use go before those at the best one."""
        return row["ratio_low"] / (1 + row["ratio_low"] * (run.verifies and row["metric"] == "accuracy"))

    exceeding = sorted((row for row in rates if row["verdict"] == EXCEEDS), key=weight, reverse=True)
    for place, row in enumerate(exceeding):
        first = all((row["by"], row["group"]) != (worse["by"], worse["group"]) for worse in exceeding[:place])
        text = f"For {_against_reference(run, row)}."
        advice = _ADVICE[EXCEEDS] + " --mitigate shows what other thresholds would do." * (row["metric"] == "fmr")
        yield Sentence(text, EXCEEDS, "groups", [row], first, weight(row), advice)
    if exceeding or not rates:
        return
    higher = [row for row in rates if (row["ratio"] > 1 if row["ratio"] is not None else _errs_alone(run, row))]
    if not higher:
        verdict = WITHIN if all(row["verdict"] == WITHIN for row in rates) else TOO_LITTLE_DATA
        text = f"Under {run.name}, no group errs more often than one that it can be compared with."
        yield Sentence(text, verdict, "groups", lead=True)
        return
    row = max(
        higher,
        key=lambda row: (
            row["verdict"] != WITHIN,
            bool(row["differs"]),
            not 0 < (row["ratio"] or 0) <= 1 + tolerance,
            _evidence(row),
        ),
    )
    text, advice = f"For {_against_reference(run, row)}.", ""
    if row["verdict"] == TOO_LITTLE_DATA:
        real = " The gap is real but, given how many rates were compared, not sure to exceed the tolerance."
        text += real if row["differs"] else " This may be chance."
        if needed := row["data_needed"]:
            advice = f"{_ADVICE[TOO_LITTLE_DATA]}: about {needed:g} times as many might decide for {row['group']}."
    yield Sentence(text, row["verdict"], "groups", [row], True, 1 + _evidence(row), advice)


def _grouping(run: Run, by: str, rates: Sequence[Row], tolerance: float) -> Iterator[Sentence]:
    lead = f"By {by}, under {run.name},"
    if rows := [row for row in rates if row["verdict"] == TOO_LITTLE_DATA]:
        text = f"{lead} there is too little data to judge {rates_for_groups(run, rows, rates)}."
        yield Sentence(text, TOO_LITTLE_DATA, "groups", rows, advice=f"{_ADVICE[TOO_LITTLE_DATA]}.")
    if rows := [row for row in rates if row["verdict"] == WITHIN]:
        text = (
            f"{lead} these are at most {1 + tolerance:g} times the best group's: {rates_for_groups(run, rows, rates)}."
        )
        yield Sentence(text, WITHIN, "groups", rows, advice=_ADVICE[WITHIN])
    pooled = [row for row in run.rows if (row["by"], row["group"]) == (by, "all")]
    if rows := [row for row in pooled if row["differs"] and METRICS[row["metric"]].error]:
        text = f"{lead} the groups differ by more than chance in the {listed(map(run.rate_name, rows))}."
        yield Sentence(text, topic="groups", rows=rows)
    if (row := run.row("disparity", by)) and row["value"] is not None:
        value, low, high = (f"{100 * row[column]:+z.1f}" for column in ("value", "low", "high"))
        text = f"{lead} male minus female accuracy is {value} points ({low} to {high})."
        yield Sentence(text, topic="groups", rows=[row])


def _failures(runs: Sequence[Run]) -> Iterator[Sentence]:
    """Yield the counts of the images and comparisons that failed, once for all the runs that share them."""
    found: dict[Sentence, list[str]] = {}
    for run in runs:
        for sentence in _failures_of(run):
            found.setdefault(sentence, []).append(run.name)
    for sentence, names in found.items():
        yield replace(sentence, text=f"Under {listed(names)}, " * (len(names) < len(runs)) + sentence.text)


def _failures_of(run: Run) -> Iterator[Sentence]:
    if failed := _images(run, "failure_to_detect", "got no result"):
        advice = "Find out why some images got no result. Any that gave no crop are in work/failures.csv."
        yield Sentence(f"{failed} Verdicts count them as errors.", lead=True, advice=advice)
    else:
        totals = [
            row["total"] or 0
            for rate in ("fmr", "fnmr")
            for ending in ("", "_with_failures")
            if (row := run.row(rate + ending))
        ]
        if len(totals) == 4 and (count := sum(totals[1::2]) - sum(totals[::2])):
            text = f"{count:,} of {sum(totals[1::2]):,} comparisons failed. Verdicts count them as rejected."
            yield Sentence(text, lead=True)
    if several := _images(run, "several_faces", "show several faces"):
        yield Sentence(f"{several} The central one that is not tiny was used.")


def _images(run: Run, metric: str, what: str) -> str:
    """Return the count of some kind of image, in all and in the groups that have the most, or nothing without any."""
    if not (total := run.row(metric)) or not total["errors"]:
        return ""
    shares: dict[str, list[str]] = {}
    rows = (row for row in run.rows if row["metric"] == metric and row["errors"] and row["group"] != "all")
    for row in sorted(rows, key=lambda row: -row["value"]):
        shares.setdefault(row["by"], []).append(f"{percent(row['value'])} for {row['group']}")
    parts = "".join(f"; by {by}, {listed(own, 3)}" for by, own in shares.items())
    return f"{total['errors']:,} of {total['total']:,} images {what}{parts}."
