import cv2
import numpy as np
import pytest

from benchmarks.alignment import TEMPLATE, plain_warp
from faceaudit.data.images.align import TEMPLATES, NoFace, align
from faceaudit.data.images.landmarks import checked_landmarks

NOISE = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)


def placed(scale, degrees, centre=(200, 200), template=TEMPLATE):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return scale * (template - template.mean(axis=0)) @ np.array([(cos, sin), (-sin, cos)]) + centre


@pytest.mark.parametrize("seed", range(10))
def test_arcface_crops_equal_a_plain_least_squares_warp(seed):
    random = np.random.default_rng(seed)
    landmarks = placed(random.uniform(0.5, 4), random.uniform(-180, 180)) + random.normal(0, 3, (5, 2))
    assert cv2.absdiff(align(NOISE, landmarks, "arcface", 112, "bicubic"), plain_warp(NOISE, landmarks)).mean() < 0.01


def test_what_lies_outside_the_image_is_black():
    crop = align(NOISE, TEMPLATE - (20, 10), "arcface", 112, "bilinear")
    np.testing.assert_array_equal(crop, np.pad(NOISE[:102, :92], [(10, 0), (20, 0), (0, 0)]))


@pytest.mark.parametrize("crop", TEMPLATES)
@pytest.mark.parametrize("size", [64, 112, 227])
def test_landmarks_land_on_the_template(crop, size):
    landmarks = placed(300, 25, template=TEMPLATES[crop])
    for landmark, target in zip(landmarks, TEMPLATES[crop] * size, strict=True):
        image = cv2.circle(np.zeros_like(NOISE), np.rint(landmark).astype(int).tolist(), 8, (255, 0, 0), -1)
        moments = cv2.moments(align(image, landmarks, crop, size, "bilinear")[..., 0].astype(float))
        np.testing.assert_allclose(np.array([moments["m10"], moments["m01"]]) / moments["m00"], target, atol=0.7)


@pytest.mark.parametrize(("crop", "side"), [("fairface", 320), ("arcface", 112)])
@pytest.mark.parametrize("resize", ["area", "bilinear-aliased"])
def test_the_models_resampler_does_the_shrinking(crop, side, resize):
    interpolation = cv2.INTER_AREA if resize == "area" else cv2.INTER_LINEAR
    expected = cv2.resize(NOISE[40 : 40 + side, 40 : 40 + side], (32, 32), interpolation=interpolation)
    assert cv2.absdiff(align(NOISE, TEMPLATES[crop] * side + 40, crop, 32, resize), expected).max() <= 1


@pytest.mark.parametrize("degrees", [0, 80, 180])
def test_left_and_right_may_be_the_sitters(degrees):
    landmarks = placed(2, degrees)
    np.testing.assert_array_equal(checked_landmarks(landmarks, NOISE), landmarks)
    np.testing.assert_array_equal(checked_landmarks(landmarks[[1, 0, 2, 4, 3]], NOISE), landmarks)


@pytest.mark.parametrize(
    ("landmarks", "reason"),
    [(np.zeros((5, 2)), "in pixels"), (TEMPLATE / 112, "in pixels"), (TEMPLATE * 20, "outside the image")],
)
def test_impossible_landmarks_are_named(landmarks, reason):
    with pytest.raises(NoFace, match=reason):
        checked_landmarks(landmarks, NOISE)
