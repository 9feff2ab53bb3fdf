"""Inputs that are not square."""

import cv2
import numpy as np
import pytest
import torch

from faceaudit.data.images.align import align
from faceaudit.data.images.resizing import resample
from faceaudit.explain.bands import Bands
from faceaudit.explain.masks import band_masks, without_each_band
from faceaudit.models.catalogue import resolve

# The template that SphereFace and CosFace publish for 112x96.
TEMPLATE = np.array(
    [(30.2946, 51.6963), (65.5318, 51.5014), (48.0252, 71.7366), (33.5493, 92.3655), (62.7299, 92.2041)]
)
IMAGE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8), (0, 0), 2)


def test_112x96_has_the_published_template():
    landmarks = TEMPLATE @ np.array([[1.5, 0.3], [-0.3, 1.5]]) + (90, 40)
    expected = cv2.warpAffine(IMAGE, cv2.estimateAffinePartial2D(landmarks, TEMPLATE)[0], (96, 112))
    np.testing.assert_allclose(align(IMAGE, landmarks, "arcface", (112, 96), "bilinear"), expected.astype(int), atol=1)


def test_a_finished_square_crop_loses_its_margins_and_is_not_squeezed():
    assert np.array_equal(resample(IMAGE[:112, :112], (112, 96), "bilinear"), IMAGE[:112, 8:104])
    assert resample(IMAGE[:224, :192], (112, 96), "area").shape == (112, 96, 3)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_band_holds_one_wavelength_in_either_direction(axis):
    """A wavelength of 8 px makes 14 cycles in the height, which band 3 holds."""
    wave = torch.cos(2 * torch.pi * torch.tensor(np.indices((112, 96))[axis]) / 8).expand(1, 3, 112, 96)
    left = without_each_band(wave, band_masks((112, 96), Bands()))[1:].flatten(1).abs().amax(1)
    assert left.round().tolist() == [1, 1, 1, 0] + [1] * 10


@pytest.mark.parametrize(("size", "dumped", "store"), [("112x112", 112, "112"), ([112, 96], [112, 96], "112x96")])
def test_a_square_stays_a_number_and_unset_keys_stay_out_of_digests(size, dumped, store):
    spec = resolve("sface", size=size)
    preprocessing = {"color": "rgb", "mean": [0] * 3, "std": [1] * 3, "crop": "arcface", "resize": "bilinear"}
    expected = {"architecture": "onnx", "weights": None, "preprocessing": preprocessing | {"size": dumped}}
    assert spec.model_dump(mode="json") == expected | {"options": {}}
    assert spec.preprocessing.store == f"arcface_{store}_bilinear"
