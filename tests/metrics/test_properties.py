"""What must hold for any table, however small or lopsided."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.metrics import (
    Statistics,
    audit_classification,
    audit_frequency,
    audit_verification,
    verification_metrics,
)
from tests.metrics.frames import row

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=40)
QUICK = Statistics(fmr=0.2, tar_at=(0.25,), resamples=100)
GROUPS = st.sampled_from(["a", "b", "all", None])


@st.composite
def pairs_frames(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    groups = np.array(["a", *draw(st.lists(GROUPS, max_size=11))], dtype=object)
    size = draw(st.sampled_from([200, 40, 8, 2, 1]))
    a, b = random.integers(0, len(groups), (2, size))
    a[0] = 0
    b = np.where(random.random(size) < draw(st.sampled_from([0.3, 0, 1])), a, b)
    scores = random.normal(draw(st.sampled_from([2, 0, 20])) * (a == b)).round(draw(st.sampled_from([3, 0, -2])))
    scores[random.random(size) < draw(st.sampled_from([0, 0.3, 1]))] = np.nan
    pairs = pd.DataFrame({"score": scores, "genuine": a == b, "group_a": groups[a], "group_b": groups[b]})
    pairs = pairs.astype({"score": draw(st.sampled_from(["float32", "float64"]))})
    return pairs.assign(identity_a=a, identity_b=b) if draw(st.booleans()) else pairs


def check_metrics(metrics):
    assert not metrics.duplicated(["model", "by", "group", "metric", "operating_point"]).any()
    assert metrics.note[metrics.value.isna()].notna().all()
    defined = metrics[metrics.value.notna() & (metrics.metric != "threshold")]
    assert ((defined.low <= defined.value) & (defined.value <= defined.high) & (defined.high < 1e100)).all()
    assert (defined.low < defined.high).all()
    fractions = defined[~defined.metric.str.contains("ser|geomean|inequity|disparity")]
    assert ((fractions.low >= 0) & (fractions.high <= 1)).all()


def check_comparison(comparison):
    assert ((comparison.low <= comparison.difference) & (comparison.difference <= comparison.high)).all()


@SEEDED
@given(pairs_frames())
def test_every_value_lies_in_a_finite_interval_or_has_a_reason(pairs):
    tables = audit_verification({"one": pairs, "other": pairs.assign(score=pairs.score.round())}, ["group"], QUICK)
    check_metrics(tables["metrics"])
    check_comparison(tables["comparison"])
    assert tables["even_model"].note[tables["even_model"].high.isna()].notna().all()
    for _, curve in tables["det"].groupby(["model", "by", "group"]):
        assert curve.fmr.is_monotonic_decreasing and curve.fnmr.is_monotonic_increasing


@SEEDED
@given(pairs_frames())
def test_the_fitted_threshold_meets_its_target_and_gives_the_reported_counts(pairs):
    metrics = verification_metrics(pairs, ["group"], QUICK)
    threshold = row(metrics, "threshold").value
    scored = pairs.dropna(subset="score")
    impostors, genuine = (scored.score[scored.genuine == kind].astype(float) for kind in (False, True))
    assert np.isnan(threshold) == impostors.empty
    if not impostors.empty:
        assert row(metrics, "fmr", by="all").errors == (impostors >= threshold).sum() <= 0.2 * len(impostors) + 1e-9
        assert row(metrics, "fnmr", by="all").errors == (genuine < threshold).sum()
        assert (impostors >= impostors[impostors < threshold].max()).mean() > 0.2


@SEEDED
@given(pairs_frames())
def test_the_scale_of_the_scores_and_the_order_of_the_rows_change_no_value(pairs):
    changed = pairs.assign(score=pairs.score * 4).sample(frac=1, random_state=0)
    one, other = (verification_metrics(frame, [], QUICK).query("metric != 'threshold'") for frame in (pairs, changed))
    np.testing.assert_allclose(one.value, other.value, atol=1e-12)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from(["x", "y", None]), GROUPS, st.integers(0, 5))))
def test_any_predictions_are_counted_right(rows):
    faces = pd.DataFrame([("x", "x", "a", 0), *rows], columns=["label", "prediction", "group", "identity"])
    faces = faces.assign(**{f"p_{name}": (faces.prediction == name) * 1.0 for name in "xyz"})
    tables = audit_classification({"one": faces, "other": faces.drop(columns="identity")}, ["group"], QUICK)
    check_metrics(tables["metrics"])
    check_comparison(tables["comparison"])
    found = row(tables["metrics"], "accuracy_with_failures", by="all", model="one")
    assert found.value == pytest.approx((faces.label == faces.prediction).mean())


@SEEDED
@given(pairs_frames())
def test_mean_importances_sum_to_one_or_have_a_reason(pairs):
    importance = np.random.default_rng(0).dirichlet([1, 1, 1], len(pairs))
    importance[pairs.score.isna()] = np.nan
    tables = audit_frequency({"one": (pairs, importance), "other": (pairs, importance[::-1])}, ["group"], QUICK)
    table, tests = tables["frequency"], tables["band_tests"]
    assert table.note[table.importance.isna()].notna().all() and tests.note[tests.p_value.isna()].notna().all()
    defined = table.dropna(subset="importance")
    np.testing.assert_allclose(defined.groupby(["model", "by", "group", "pairs"]).importance.sum(), 1, rtol=1e-5)
    assert ((defined.low <= defined.importance) & (defined.importance <= defined.high)).all()
    check_comparison(tables["band_differences"])
