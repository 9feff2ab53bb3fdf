"""Age estimation, against plain NumPy and planted truths."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.further.age import estimates
from faceaudit.errors import UserError
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import metrics_table
from faceaudit.metrics.further.age import AgeErrors, Challenge


def measured(faces, by="group", **options):
    found, fault = AgeErrors(faces, [by], Statistics(), Challenge()).measure(**options)
    return metrics_table({"": found}).query(f"by == '{by}'").set_index(["group", "metric"]), fault


def test_it_equals_plain_numpy():
    faces = estimates(1, 400)
    faces.loc[::40, "estimate"] = np.nan
    (rows, _), own = measured(faces), faces[faces["group"] == "g0"].dropna()
    age, estimate = own["true_age"].to_numpy(), own["estimate"].to_numpy()
    expected = {
        "mae": np.abs(estimate - age).mean(),
        "mean_error": (estimate - age).mean(),
        "challenge_fpr": (estimate[age < 18] >= 25).mean(),
        "challenge_fnr": (estimate[age >= 18] < 25).mean(),
        "no_estimate": 1 - len(own) / (faces["group"] == "g0").sum(),
    }
    assert rows.loc["g0", "value"][list(expected)].to_dict() == pytest.approx(expected)
    teens = AgeErrors(faces, ["group"], Statistics(), Challenge()).by_band()["14 to 17"]
    assert teens["group", "g0", "mae", None].value == pytest.approx(np.abs(estimate - age)[age < 18].mean())


def test_without_identities_the_interval_is_about_students():
    faces = estimates(2, 2000).drop_duplicates("identity").drop(columns="identity")
    error = (faces["estimate"] - faces["true_age"])[faces["group"] == "g0"]
    row = measured(faces)[0].loc["g0", "mean_error"]
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * error.sem(), rel=0.01)


def test_age_mix_alone_is_no_bias():
    rows = measured(estimates(3, 4000))[0]
    assert rows.loc[("g1", "mae"), "low"] > 1.25 * rows.loc[("g0", "mae"), "high"]
    assert rows.loc[("g1", "mae"), "ratio"] == pytest.approx(1, abs=0.07)
    assert rows.xs("mae", level="metric")["verdict"].dropna().tolist() == ["within", "within"]
    assert "exceeds" not in set(rows["verdict"])


def test_a_bias_that_age_mix_hides_is_found():
    rows = measured(estimates(4, 4000, noise=(1.7, 1)))[0]
    assert rows.loc[("g0", "mae"), "value"] < 1.1 * rows.loc[("g1", "mae"), "value"]
    assert rows.loc[("g0", "mae"), "verdict"] == rows.loc[("g0", "mae_at_equal_ages"), "verdict"] == "exceeds"


def test_groups_of_no_common_age_get_no_verdict_unless_they_are_age_bands():
    faces = estimates(5, 1000)
    faces = faces[~faces["true_age"].between(25, 45)].assign(old=lambda rows: rows["true_age"] > 40)
    assert set(measured(faces, "old")[0].xs("mae", level="metric")["verdict"].dropna()) == {"too little data"}
    bands = measured(faces.assign(old=np.where(faces["old"], "46+", "0-24")), "old")[0]
    assert bands["verdict"].dropna().to_dict() == {("0-24", "mae"): "within", ("46+", "mae"): "exceeds"}


def test_a_young_third_group_hides_no_gap_among_the_old():
    random, group = np.random.default_rng(0), np.array(["X", "Y", "Z"])[np.arange(3000) % 3]
    age = random.integers(25, np.where(group == "Z", 40, 80))
    estimate = age + random.normal(0, np.where((group == "Y") & (age >= 40), 12, 4))
    rows = measured(pd.DataFrame({"group": group, "true_age": age, "estimate": estimate}))[0]
    assert rows.loc[("Y", "mae"), ["verdict", "reference_group"]].tolist() == ["exceeds", "X"]
    rows = measured(pd.DataFrame({"group": group, "true_age": age, "estimate": estimate})[group != "X"])[0]
    assert rows.loc[("Y", "mae"), "verdict"] == "too little data"
    assert rows.loc[("Y", "unmatched"), "value"] == pytest.approx(40 / 55, abs=0.03)


def test_failures_get_a_verdict_of_their_own():
    faces = estimates(6, 500, years=(15, 15))
    faces.loc[(faces["group"] == "g1") & (faces.index % 3 == 0), "estimate"] = np.nan
    assert measured(faces)[0].loc[("g1", "no_estimate"), "verdict"] == "exceeds"


@pytest.mark.parametrize(
    "broken", [lambda years: years / 100, np.random.default_rng(0).permutation, lambda years: 30.0]
)
def test_outputs_that_are_no_ages_get_no_verdict(broken):
    faces = estimates(7, 300)
    rows, fault = measured(faces.assign(estimate=broken(faces["estimate"].to_numpy())))
    assert fault and rows["verdict"].isna().all()


def test_codes_of_bands_are_no_true_ages():
    faces = estimates(7, 300)
    assert "not codes of bands" in measured(faces.assign(true_age=faces["true_age"] // 10))[1].cure


def test_a_year_of_birth_is_refused():
    with pytest.raises(UserError, match="age in years"):
        measured(estimates(8, 20).assign(true_age=1990))
