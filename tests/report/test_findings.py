"""The summary's sentences, on errors that were planted."""

import json

import numpy as np
import pandas as pd
import pytest

from faceaudit.audits.base import Audit
from faceaudit.audits.classification import ClassificationAudit
from faceaudit.audits.verification import VerificationAudit
from faceaudit.metrics import Statistics, audit_classification, audit_verification
from faceaudit.metrics.catalogue import METRICS, Metric
from faceaudit.report.sections import metric_tables
from faceaudit.report.summary import Audited, summarise
from faceaudit.report.terminal import as_text
from faceaudit.report.wording import Sentence
from faceaudit.storage import conform, empty
from tests.metrics.frames import counted_frame, listed_frame, score_frame

QUICK = Statistics(resamples=200)
HALF = Statistics(resamples=200, threshold=0.5)


def stored(tables):
    added = {"seed": None, "dataset": "faces", "task": "task"}
    tables = tables | {"metrics": tables["metrics"].assign(independent=False)}
    return {
        name: conform(tables[name].assign(**added), name).to_pandas() for name in ("metrics", "comparison", "setup")
    }


def summary_of(audit, tables, **others):
    sentences = {audit.name: audit.findings(tables, QUICK), **others}
    part = Audited("task", "faces", "Task on faces", ["group"], tables[audit.main], empty("headcounts"), sentences)
    summary = summarise([part], tables["setup"], title="Title", caveat=None, date="2030-01-02", tolerance=0.25)
    return json.loads(json.dumps(summary, allow_nan=False))


def classifier_tables(*models, sizes=(1000, 1000, 20)):
    """The tables of classifiers with so many errors among the faces of A, B and C."""
    frames = {}
    for number, errors in enumerate(models):
        wrong = np.concatenate([np.arange(size) < count for size, count in zip(sizes, errors, strict=True)])
        labels, groups = np.arange(len(wrong)) % 2, np.repeat([*"ABC"][: len(sizes)], sizes)
        frames[f"m{number}"] = pd.DataFrame({"label": labels, "prediction": labels ^ wrong, "group": groups})
    return stored(audit_classification(frames, ["group"], QUICK))


def classifiers(*models, **options):
    return summary_of(ClassificationAudit(), classifier_tables(*models, **options))


def verifiers(frames, statistics=QUICK, **options):
    return summary_of(VerificationAudit(), stored(audit_verification(frames, ["group"], statistics, **options)))


def lines(summary, heading):
    return [line["text"] for row in summary["brief"] if row["heading"] == heading for line in row["lines"]]


def test_the_worst_group_comes_first_with_its_ratio():
    summary = classifiers((50, 250, 3))
    assert summary["headline"] == "Errors are clearly more common for B."
    assert summary["verdicts"] == {"exceeds": 1, "too little data": 1, "within": 1}
    assert [found["verdict"] for found in summary["findings"]] == ["exceeds", "too little data", "within", None]
    assert lines(summary, "Audited") == ["m0 on faces (2,020 faces), by group, on 2030-01-02."]
    assert lines(summary, "Overall")[0].startswith("Under m0, the accuracy is 85.0%")
    assert lines(summary, "Worst off") == [
        "For B (by group), m0 is wrong 5.0 times as often as for A (3.7 to 6.8): 25.0% against 5.0%."
    ]
    assert summary["findings"][0]["rows"][0].items() >= {"group": "B", "errors": 250, "total": 1000}.items()


@pytest.mark.parametrize(
    ("errors", "sizes", "verdict", "words"),
    [
        ((4000, 4000), (20000, 20000), "within", "every group is within"),
        ((4000, 4000, 4), (20000, 20000, 20), "too little data", "Undecided"),
        ((0, 0), (50, 50), "too little data", "Undecided"),
        ((2000, 2500), (20000, 20000), "too little data", "more common for B; whether beyond"),
    ],
)
def test_the_headline_reassures_only_if_every_rate_is_within(errors, sizes, verdict, words):
    summary = classifiers(errors, sizes=sizes)
    assert (summary["verdict"], words in summary["headline"]) == (verdict, True)
    assert lines(summary, "Worst off") and lines(summary, "Next")


def test_a_few_errors_against_none_get_no_ratio():
    [worst] = lines(classifiers((0, 2), sizes=(50, 50)), "Worst off")
    assert worst == "For B (by group), the error rate of m0 is higher than for A: 4.0% against 0%. This may be chance."


def test_among_many_models_none_and_no_undecided_rate_goes_unmentioned():
    tables = classifier_tables((50, 250, 3), (100, 100, 2), (250, 50, 1), (500, 500, 10), (60, 70, 9), (9, 9, 0))
    summary = summary_of(ClassificationAudit(), tables)
    assert summary["verdict"] == "broken" and summary["headline"].startswith("The set-up of m3 is broken. Errors")
    assert {row["model"] for found in summary["overall"] for row in found["rows"]} == {"m0", "m1", "m2", "m4", "m5"}
    said = {
        (row["model"], row["group"], row["verdict"])
        for found in summary["findings"]
        for row in found["rows"]
        if row["model"] in found["text"] and row["group"] in found["text"]
    }
    judged = tables["metrics"].dropna(subset="verdict")[["model", "group", "verdict"]]
    assert said >= set(judged.itertuples(index=False, name=None))
    assert all(model in as_text(summary, wrap=False) for model in tables["metrics"]["model"])


def test_a_rate_that_rests_on_failures_counts_them_and_says_so():
    pairs = counted_frame({"a": (10, 1000, 10, 1000), "b": (10, 1000, 10, 1000)})
    summary = verifiers({"m": pd.concat([pairs, score_frame([np.nan] * 1000, [], group="a")])}, HALF)
    assert "rejects 34.0% of the pairs of one person" in lines(summary, "Overall")[0]
    assert lines(summary, "Worst off")[0].endswith("50.5% against 1.0% counting failures, and 1.0% without.")
    assert lines(summary, "Also")[0].startswith("1,000 of 5,000 comparisons failed")


@pytest.mark.parametrize(
    ("new", "verdict", "words"),
    [
        ((20, 20), "better", "The data favour it: it is better in the error rate overall (2.0% against 10.0%)"),
        ((5, 60), "better", "But its own gap for B exceeds the tolerance"),
        ((100, 200), "worse", "No: it is worse in the error rate overall (15.0% against 10.0%) and for B"),
        ((20, 180), "mixed", "better in the error rate for A, but worse in the error rate for B"),
        ((101, 99), "undecided", "cannot tell"),
    ],
)
def test_the_first_screen_says_whether_to_replace_a_model(new, verdict, words):
    summary = classifiers((100, 100), new, sizes=(1000, 1000))
    [answer] = lines(summary, "Compared")
    assert answer.startswith("Replace m0 by m1?") and words in answer
    assert [found["verdict"] for found in summary["comparisons"] if found["text"] == answer] == [verdict]
    assert {row["group"] for found in summary["comparisons"] for row in found["rows"]} == {"all", "A", "B"}


def test_one_model_at_two_thresholds_is_a_trade_off_of_the_thresholds():
    pairs = listed_frame(size=3000)
    summary = verifiers({"old": pairs, "new": pairs}, thresholds={"old": 0.1, "new": 0.2})
    assert [text.rpartition(" of ")[2] for text in lines(summary, "Overall")] == ["0.1, as given.", "0.2, as given."]
    [answer] = lines(summary, "Compared")
    assert "better in the false match rate overall" in answer and "worse in the false non-match rate overall" in answer
    assert "the thresholds may be the cause" in answer


def test_models_at_one_fmr_are_not_compared_on_it_overall():
    frames = {"old": listed_frame(size=6000), "new": listed_frame(size=6000, separations=(4, 3.4, 3))}
    summary = verifiers(frames)
    assert "fitted to an FMR of 0.01" in lines(summary, "Overall")[0]
    assert "The data favour it: it is better in the false non-match rate" in lines(summary, "Compared")[0]
    [overall] = [found["text"] for found in summary["comparisons"] if found["text"].startswith("Overall")]
    assert overall.endswith("equal by construction.") and "undecided" not in overall


class Age(Audit):
    name = "age"
    tables = {"age": "metrics method:text"}  # noqa: RUF012


def test_a_task_with_a_table_and_a_unit_of_its_own_reaches_the_first_screen(monkeypatch):
    monkeypatch.setitem(METRICS, "mae", Metric("MAE", "group", "How far off.", unit="years", error="mean error"))
    rates = classifier_tables((50, 250), sizes=(1000, 1000))["metrics"].query("metric == 'accuracy'")
    years = rates.assign(metric="mae", **{name: 40 * (1 - rates[name]) for name in ("value", "low", "high")})
    table = pd.concat([years.assign(method="none"), years.assign(method="other")], ignore_index=True)
    remarks = [Sentence("Little."), Sentence("Blur \x1b[2Jhurts C.", "exceeds")]
    summary = summary_of(Age(), {"age": table, "setup": empty("setup")}, corruptions=remarks)
    assert lines(summary, "Overall")[1].startswith("Under m0 (method other), the mean error is 6 years")
    assert lines(summary, "Worst off")[0].endswith("is 5.0 times that for A (3.7 to 6.8): 10 years against 2 years.")
    assert "Corruptions  [exceeds] Blur  [2Jhurts C." in as_text(summary, wrap=False)
    by_group = list(metric_tables(table, empty("groups"), ["group"]))[1]
    assert [row[2].text for row in by_group.rows] == ["2 years", "10 years", "6 years"] * 2
