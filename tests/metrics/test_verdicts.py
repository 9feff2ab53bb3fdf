import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import relative_risk

from faceaudit.metrics import (
    Statistics,
    audit_classification,
    audit_verification,
    classification_metrics,
    verification_metrics,
)
from faceaudit.papers.published import FREQUENCY_TABLE_1
from tests.metrics.frames import counted_frame, listed_frame, prediction_frame, row, score_frame

HALF = Statistics(threshold=0.5)


def fmr_rows(counts, statistics=HALF):
    """The FMR's rows for groups with so many false matches among so many impostor pairs."""
    pairs = counted_frame({group: (*count, 0, 5) for group, count in counts.items()})
    metrics = verification_metrics(pairs, ["group"], statistics)
    return metrics.query("by == 'group' and metric == 'fmr'").set_index("group")


@pytest.mark.parametrize(
    ("rates", "sizes", "verdicts"),
    [
        ((0.3, 0.01), (8000, 2000), ["exceeds", "within"]),
        ((0.16, 0.1), (20_000, 20_000), ["exceeds", "within"]),
        ((0.2, 0.2, 0.2, 0.1), (3000,) * 4, ["exceeds"] * 3 + ["within"]),
        ((0.126, 0.1), (3000, 3000), ["too little data", "within"]),
        ((0.1,) * 4, (20_000,) * 4, ["within"] * 4),
        ((0, 0), (50_000, 50_000), ["too little data"] * 2),
        ((0.01, 0), (5000, 5000), ["exceeds", "within"]),
    ],
)
def test_groups_are_judged_against_the_best_and_never_against_themselves(rates, sizes, verdicts):
    counts = {f"g{n}": (round(rate * size), size) for n, (rate, size) in enumerate(zip(rates, sizes, strict=True))}
    assert fmr_rows(counts).verdict.drop("all").tolist() == verdicts


def test_the_ratio_and_its_interval_are_the_relative_risks():
    found = fmr_rows({"bad": (450, 10_000), "good": (200, 8000)})
    peer = relative_risk(450, 10_000, 200, 8000)
    assert found.reference_group.drop("all").tolist() == ["good", "bad"]
    assert found.ratio["bad"] == pytest.approx(peer.relative_risk)
    assert found.loc["bad", ["ratio_low", "ratio_high"]].tolist() == pytest.approx(
        peer.confidence_interval(), rel=0.015
    )


def test_groups_can_differ_within_the_tolerance():
    apart = fmr_rows({"a": (11_000, 100_000), "b": (10_000, 100_000)})
    assert apart.verdict.drop("all").tolist() == ["within", "within"]
    assert apart.differs.tolist() == [True, False, True]
    assert not fmr_rows({"a": (110, 1000), "b": (100, 1000)}).differs.any()
    strict = fmr_rows({"a": (11_000, 100_000), "b": (10_000, 100_000)}, Statistics(threshold=0.5, tolerance=0.02))
    assert strict.verdict["a"] == "exceeds"


def test_small_groups_together_are_a_reference():
    found = fmr_rows({"large": (600, 2000)} | {f"g{number}": (2, 20) for number in range(30)})
    assert found.loc["large", ["verdict", "reference_group"]].tolist() == ["exceeds", "the other groups"]


def test_a_tiny_group_neither_clears_nor_blocks_the_others():
    found = fmr_rows({"a": (2000, 20_000), "b": (2000, 20_000), "tiny": (0, 10)})
    assert found.verdict.drop("all").tolist() == ["within", "within", "too little data"]
    alone = fmr_rows({"a": (20, 20_000), "tiny": (3, 20)})
    assert alone.verdict["a"] == "too little data" and "No other group has 30 people" in alone.note["a"]


def test_one_unlucky_error_accuses_nobody_and_the_note_names_who_lacks_data():
    found = fmr_rows({"small": (1, 40), "large": (20, 20_000)}).drop("all")
    assert set(found.verdict) == {"too little data"}
    assert found.note.str.contains("scarcest for small").all()


def test_the_data_that_is_asked_for_does_decide():
    def scaled(factor):
        return fmr_rows({"a": (round(8 * factor), 400 * factor), "b": (24 * factor, 2400 * factor)}).loc["a"]

    factor = int(scaled(1).data_needed)
    assert f"about {factor} times" in scaled(1).note
    assert [scaled(size).verdict for size in (1, factor // 2, factor)] == ["too little data"] * 2 + ["exceeds"]


def test_the_error_of_accuracy_is_judged():
    metrics = verification_metrics(listed_frame(separations=(3.2, 2.6), size=6000), ["group"])
    good, bad = (row(metrics, "accuracy", group) for group in ("g0", "g1"))
    assert (good.verdict, bad.verdict) == ("within", "exceeds")
    assert bad.ratio_low < bad.ratio == pytest.approx((1 - bad.value) / (1 - good.value))


def test_failed_comparisons_count_against_their_own_group_alone():
    pairs = counted_frame({"a": (1000, 10_000, 100, 1000), "b": (1000, 10_000, 100, 1000)})
    failed = score_frame([np.nan] * 1000, [np.nan] * 10_000, group="a")
    metrics = verification_metrics(pd.concat([pairs, failed]), ["group"], HALF)
    exceeding = metrics.query("verdict == 'exceeds'")
    assert set(exceeding.group) == {"a"}
    assert set(exceeding.metric) == {"fnmr", "fnmr_with_failures", "accuracy", "accuracy_with_failures"}
    assert row(metrics, "fnmr", "a").ratio == pytest.approx(5.5)
    assert row(metrics, "accuracy_with_failures", "a").value == pytest.approx(1 - (0.55 + 0.1) / 2)


def test_a_group_whose_every_face_fails_exceeds():
    faces = prediction_frame()
    faces.loc[faces.group == "a", "prediction"] = None
    assert row(classification_metrics(faces, ["group"]), "accuracy", "a").verdict == "exceeds"
    pairs = listed_frame()
    pairs.loc[pairs.group == "g0", "score"] = np.nan
    assert row(verification_metrics(pairs, ["group"]), "fnmr", "g0").verdict == "exceeds"


@pytest.mark.parametrize(
    ("change", "threshold", "problem"),
    [
        (lambda score: score, 50, "rejects 100% of the genuine"),
        (lambda score: score, -50, "accepts 100% of the impostor"),
        (lambda score: score * 0 + 1, None, "no better than chance"),
        (lambda score: np.random.default_rng(0).permutation(score), None, "no better than chance"),
        (lambda score: -score, None, "outscore"),
        (lambda score: score.where(score.index % 40 == 0), 0.12, "Nearly all genuine pairs failed"),
    ],
)
def test_a_broken_verifier_gets_no_verdict_and_the_others_do(change, threshold, problem):
    pairs = listed_frame()
    models = {
        "broken": pairs.assign(score=change(pairs.score)),
        "sound": pairs.assign(score=pairs.score - 0.12 + (threshold or 0)),
    }
    tables = audit_verification(models, ["group"], Statistics(threshold=threshold))
    assert tables["setup"].model.tolist() == ["broken"] and problem in tables["setup"].problem[0]
    assert set(tables["metrics"].dropna(subset="verdict").model) == {"sound"}
    anyway = audit_verification(models, ["group"], Statistics(threshold=threshold, audit_anyway=True))
    assert set(anyway["metrics"].dropna(subset="verdict").model) == {"broken", "sound"}


def test_a_verifier_that_works_for_a_small_group_alone_is_biased_and_not_broken():
    pairs = counted_frame({"many": (0, 20_000, 20_000, 20_000), "few": (0, 500, 0, 500)})
    assert row(verification_metrics(pairs, ["group"], HALF), "fnmr", "many").verdict == "exceeds"


@pytest.mark.parametrize(
    ("faces", "words"),
    [
        (prediction_frame(skill=0), "chance gives"),
        (prediction_frame(skill=-3), "order of the classes"),
        (prediction_frame().assign(prediction="male"), "100% of the faces 'male'"),
    ],
)
def test_a_broken_classifier_gets_no_verdict(faces, words):
    tables = audit_classification({"model": faces}, ["label"])
    assert words in " ".join(tables["setup"].loc[0, ["problem", "cure"]])
    assert tables["metrics"].verdict.isna().all()


@pytest.mark.parametrize("model", FREQUENCY_TABLE_1)
def test_the_frequency_papers_uneven_models_exceed(model):
    *accuracies, _, _, ser = FREQUENCY_TABLE_1[model]
    wrong = np.concatenate([np.arange(6000) < round(60 * (100 - accuracy)) for accuracy in accuracies])
    labels = np.arange(24_000) % 2
    faces = pd.DataFrame({"label": labels, "prediction": labels ^ wrong, "group": np.arange(24_000) // 6000})
    worst = row(classification_metrics(faces, ["group"]), "accuracy", str(np.argmin(accuracies)))
    assert worst.ratio == pytest.approx(ser, abs=0.01) and worst.differs
    assert worst.verdict == ("exceeds" if ser > 1.5 else "too little data")
