"""Photo quality: its measures, and what is left of planted gaps at equal quality."""

import cv2
import numpy as np
import pandas as pd
import pytest

from benchmarks.further.quality import PLANTED, photographed
from faceaudit.data.images.quality import geometry, pixel_quality
from faceaudit.metrics import Statistics, verification_metrics
from faceaudit.metrics.further.quality import RAW, TOGETHER, Quality, by_group

KEY = ("group", "g0", "fnmr", "threshold 0")


def gaps(pairs, covariates, statistics=None):
    quality = Quality.of_pairs(pairs, covariates, ["group"], statistics or Statistics(threshold=0))
    return {name: (found, fates) for name, found, fates in quality.gaps()}


def test_a_gap_that_is_all_blur_closes_at_equal_sharpness_alone():
    found = gaps(*photographed(0, 4000, *PLANTED["all blur"]))
    assert found[RAW][0][KEY].verdict.low > 2
    assert {name: fates.get(KEY) for name, (_, fates) in found.items()} == {
        RAW: None,
        "sharpness": "closes",
        "pose": "stays",
        TOGETHER: "closes",
    }
    assert found["sharpness"][0][KEY].verdict.ratio == pytest.approx(1, abs=0.12)


def test_a_gap_that_is_no_blur_stays_and_without_one_nothing_is_said():
    found = gaps(*photographed(1, 4000, *PLANTED["no blur"]))
    assert found[TOGETHER][1][KEY] == "stays"
    assert found[TOGETHER][0][KEY].verdict.ratio == pytest.approx(found[RAW][0][KEY].verdict.ratio, rel=0.1)
    assert not any(fates for _, fates in gaps(*photographed(1, 1000, 0, 0)).values())


def test_a_small_gap_that_the_photos_leave_alone_does_not_close():
    found = gaps(*photographed(7, 30_000, 0, 0.1))
    assert found["sharpness"][0][KEY].verdict.high < 1.25 and found["sharpness"][1][KEY] == "stays"


def test_lighting_never_counts_towards_the_joint_adjustment():
    pairs, covariates = photographed(2, 3000, *PLANTED["all blur"])
    found = gaps(
        pairs, covariates.rename(columns={"sharpness": "brightness"}).assign(size=np.arange(len(covariates)) % 7)
    )
    assert (found["brightness"][1][KEY], found[TOGETHER][1][KEY]) == ("closes", "stays")


def test_cases_without_a_match_are_counted():
    pairs, covariates = photographed(3, 2000, 0, 0.8)
    odd = (np.arange(len(covariates)) // 3) % 8 == 0  # a quarter of the people of g0
    covariates.loc[odd, "sharpness"] -= 50
    pairs["score"] -= 3 * (odd[pairs["a"]] & pairs["genuine"])
    found = gaps(pairs, covariates)["sharpness"][0]
    assert found["group", "g0", "unmatched", "fnmr"].value == pytest.approx(0.25, abs=0.06)
    assert (
        gaps(pairs, covariates.assign(pose=np.where(odd, np.nan, covariates["pose"])))["pose"][0][
            "group", "g0", "unmatched", "fnmr"
        ].value
        == 0.25
    )


def test_the_rates_as_they_are_equal_the_audits():
    pairs, covariates = photographed(4, 500, 0.8, 0)
    audited = verification_metrics(pairs, ["group"]).query("metric in ('fmr', 'fnmr')")
    raw = gaps(pairs, covariates, Statistics())[RAW][0]
    assert {key: found.errors for key, found in raw.items()} == dict(
        zip(map(tuple, audited.iloc[:, :4].to_numpy()), audited["errors"], strict=True)
    )


def test_errors_by_quarter_and_means_by_group():
    pairs, covariates = photographed(5, 1000, 0.8, 0)
    quality = Quality.of_pairs(pairs, covariates, ["group"], Statistics(threshold=0))
    [(_, _, most, lowest), *_, (_, _, _, highest)] = [each for each in quality.by_quarter() if each[0] == "sharpness"]
    blurred = (covariates["sharpness"] <= most).to_numpy()
    own = pairs[pairs["genuine"] & (blurred[pairs["a"]] | blurred[pairs["b"]])]
    key = ("all", "all", "fnmr", "threshold 0")
    assert (
        blurred.mean() == 0.25
        and lowest[key].value == pytest.approx((own["score"] < 0).mean())
        and lowest[key].low > highest[key].high
    )
    faces = pairs[: len(covariates)][["identity_a", "group"]].rename(columns={"identity_a": "identity"})
    mean = by_group(faces, covariates, ["group"], Statistics())["sharpness"]["group", "g0", "photo_mean", None]
    assert mean.low < -0.8 < mean.high < -0.7


def test_a_classifiers_gap_closes_too():
    random, group = np.random.default_rng(6), np.arange(30_000) % 2
    size = random.standard_normal(len(group)) - (group == 0)
    wrong = size + random.standard_normal(len(group)) < -1.5
    faces = pd.DataFrame(
        {"group": np.array(["g0", "g1"])[group], "label": "a", "prediction": np.where(wrong, "b", "a")}
    )
    [_, (_, _, fates)] = Quality.of_faces(faces, pd.DataFrame({"size": size}), ["group"], Statistics()).gaps()
    assert fates == {("group", "g0", "error", None): "closes"}


def test_each_measure_follows_its_own_fault():
    face = cv2.GaussianBlur(np.random.default_rng(0).integers(60, 256, (112, 96, 3), dtype=np.uint8), (0, 0), 0.7)
    grey = np.full_like(face, 128)
    found = pixel_quality(np.stack([face, cv2.GaussianBlur(face, (0, 0), 2), face // 3, grey]))
    clean, blurred, dark, flat = (row for _, row in found.iterrows())
    assert blurred["sharpness"] < clean["sharpness"] / 2 and blurred["brightness"] == pytest.approx(
        clean["brightness"], rel=0.03
    )
    assert dark["sharpness"] == pytest.approx(clean["sharpness"], rel=0.02) and (
        clean["exposure"],
        dark["exposure"],
    ) == (0, 1)
    assert flat["brightness"] == pytest.approx(0.2159, abs=1e-4), "the linear value of sRGB 128"
    turned = np.array([[0, 0], [40, 0], [30, 25]]) @ np.array([[0.6, 0.8], [-0.8, 0.6]])
    assert geometry(turned) == pytest.approx((40, 0.25))
