import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from benchmarks import calibration
from benchmarks.populations import made_pairs, scored_pairs
from faceaudit.metrics import Statistics, audit_verification, verification_metrics
from faceaudit.metrics.uncertainty.resampling import People, Sample, _clusters
from tests.metrics.frames import counted_frame, listed_frame, row, score_frame

HALF = Statistics(threshold=0.5)


@pytest.mark.parametrize("errors", [0, 3, 300, 3000])
def test_independent_pairs_get_wilsons_interval_and_a_note(errors):
    found = row(verification_metrics(counted_frame({"a": (errors, 3000, 1, 10)}), ["group"], HALF), "fmr", "a")
    assert (found.low, found.high) == pytest.approx(binomtest(errors, 3000).proportion_ci(method="wilson"))
    assert "assume independence" in found.note


def test_zero_errors_are_bounded_by_people_not_by_pairs():
    few, many = (scored_pairs(0, [1e-12], [1e-12], people=20, images=images) for images in (2, 6))
    for pairs in (few, many):
        metrics = verification_metrics(pairs, [], Statistics(threshold=0))
        for metric, trials in (("fnmr", 20), ("fmr", 190)):
            found = row(metrics, metric, by="all")
            assert (found.value, found.low) == (0, 0) and pd.isna(found.note)
            assert found.high == pytest.approx(binomtest(0, trials).proportion_ci(method="wilson").high)


def test_the_error_of_impostor_pairs_counts_every_two_that_share_a_person():
    pairs = scored_pairs(1, [0.3], [0.1], people=15, images=3).query("not genuine")
    a, b, values = pairs.identity_a.to_numpy(), pairs.identity_b.to_numpy(), pairs.score.to_numpy()
    values = values + (a % 3 + b % 3) / 2
    share = (a[:, None] == a) | (a[:, None] == b) | (b[:, None] == a) | (b[:, None] == b)
    residuals = values - values.mean()
    variance = residuals @ share @ residuals / len(values) ** 2 * (15 * 14) / (13 * 12)
    mean = Sample(People(pairs, Statistics()), np.arange(len(pairs)), "g0").mean(values)
    assert mean.error**2 == pytest.approx(variance) == np.mean(mean.deviations**2)


@pytest.mark.parametrize("people", [12, 400])
def test_rare_errors_get_the_variance_of_every_two_rows_that_share_a_person(people):
    random = np.random.default_rng(people)
    a, b = random.integers(0, people, (2, 300))
    a, b = np.tile(a, 2), np.tile(np.where(random.random(300) < 0.2, a, b), 2)
    wrong = random.random(600) < np.where(a % 3, 0.02, 0.3)
    frame = pd.DataFrame({"identity_a": np.append(a, np.arange(1000)[: 3 * people]), "identity_b": 0})
    frame.loc[:599, "identity_b"] = b
    sample = Sample(People(frame, Statistics()), np.arange(600), "g0")
    share = (a[:, None] == a) | (a[:, None] == b) | (b[:, None] == a) | (b[:, None] == b)
    residuals, n = wrong - wrong.mean(), sample.design.freedom + 3
    variance = residuals @ share @ residuals / 600**2 * n * (n - 1) / ((n - 2) * (n - 3))
    assert sample.design.people == len({*a, *b})
    assert sample.mean(wrong).error ** 2 == pytest.approx(variance)
    np.testing.assert_allclose(sample.mean(wrong).scores, sample.mean(wrong * 1.0).scores, atol=1e-5)


def test_clusters_are_the_same_among_too_many_people_to_pack():
    first, second = np.random.default_rng(0).integers(0, 9, (2, 200), np.int32)
    for people in (9, 2**30):
        cluster, counts, one, other = _clusters(first, second, people)
        assert (np.sort([first, second], axis=0) == [one[cluster], other[cluster]]).all()
        assert (counts == np.unique(np.sort([first, second], axis=0), axis=1, return_counts=True)[1]).all()


def test_refitting_agrees_with_a_plain_bootstrap():
    random = np.random.default_rng(0)
    genuine, impostor = random.normal(3, 1, 20_000), random.normal(0, 1, 5000)
    plain = []
    for _ in range(300):
        threshold = np.quantile(random.choice(impostor, len(impostor)), 0.99)
        plain.append((threshold, np.mean(random.choice(genuine, len(genuine)) < threshold)))
    pairs = score_frame(genuine, impostor)
    fitted = verification_metrics(pairs, [], Statistics(fmr=0.01))
    for metric, (low, high) in zip(("threshold", "fnmr"), np.quantile(plain, [0.025, 0.975], axis=0).T, strict=True):
        found = row(fitted, metric, by="all")
        assert found.high - found.low == pytest.approx(high - low, rel=0.25)
    given = Statistics(threshold=row(fitted, "threshold", by="all").value)
    fixed = row(verification_metrics(pairs, [], given), "fnmr", by="all")
    assert fixed.value == found.value and fixed.high - fixed.low < (found.high - found.low) / 3


def test_models_are_compared_on_the_same_resamples_in_any_order_of_rows():
    pairs = scored_pairs(0, [0.1, 0.1], [0.1, 0.1], people=30)
    looser = pairs.assign(score=pairs.score + 0.05).sample(frac=1, random_state=0)
    tables = audit_verification({"first": pairs, "looser": looser}, ["group"], Statistics(threshold=0))
    first, second = (row(tables["metrics"], "fmr", "g0", model=model) for model in ("first", "looser"))
    change = row(tables["comparison"], "fmr", "g0", model="looser", reference="first")
    assert second.low < first.value
    assert 0 < change.low < change.difference == pytest.approx(second.value - first.value)
    assert change.high - change.low < (first.high - first.low) / 3
    assert set(tables["comparison"].model) == {"looser"}


def test_an_even_model_shows_the_spread_that_chance_gives():
    """Four groups of 6,000 independent pairs at 94% accuracy, against a simulation of just that."""
    pairs = listed_frame(separations=(3.11, 3.21, 3.31, 3.41), size=6000)
    tables = audit_verification({"model": pairs}, ["group"])
    errors = np.random.default_rng(0).binomial(6000, 0.06, (20_000, 4)) / 6000
    even = tables["even_model"].set_index("metric")
    ser, std = errors.max(axis=1) / errors.min(axis=1), errors.std(axis=1)
    assert even.loc["ser", ["median", "high"]].tolist() == pytest.approx(np.quantile(ser, [0.5, 0.95]), abs=0.02)
    assert even.loc["std", ["median", "high"]].tolist() == pytest.approx(np.quantile(std, [0.5, 0.95]), rel=0.1)
    assert row(tables["metrics"], "ser").low == pytest.approx(1)


def test_results_depend_on_the_seed_alone():
    pairs = scored_pairs(0, [0.01, 0.03], [0.1, 0.2], people=20)
    first, again, other = (verification_metrics(pairs, ["group"], Statistics(seed=seed)) for seed in (0, 0, 1))
    pd.testing.assert_frame_equal(first, again, check_exact=True)
    pd.testing.assert_frame_equal(first, verification_metrics(pairs.sample(frac=1, random_state=0), ["group"]))
    assert row(first, "garbe").high != row(other, "garbe").high


def test_quick_calibration_of_intervals():
    results = calibration.coverage(60)
    for name in ("FMR 0.1", "FMR 0.01", "FMR 0.001", "FNMR 0.1"):
        assert results[name].width <= 2 and results[name].naive < results[name].covered, name
    assert min(result.covered for result in results.values()) >= 0.85


def test_quick_calibration_of_verdicts():
    assert calibration.false_exceeds(40, calibration.Design((30, 15, 8), 5)) <= 0.05
    assert calibration.false_within(20, calibration.DESIGNS["unequal groups"]) <= 0.1
    assert calibration.threefold_fmr(2) == 1


def test_intervals_cover_where_some_people_have_many_more_images():
    results = calibration.coverage(40, calibration.Design((30, 30, 30), (2, 60), made_pairs))
    assert min(result.covered for result in results.values()) >= 0.85


def test_quick_calibration_of_the_band_test():
    fired, importance = calibration.false_bands(60, people=20)
    assert fired <= 0.1 and importance.covered >= 0.88 and importance.width <= 2
    assert calibration.true_bands(5) >= 0.8
