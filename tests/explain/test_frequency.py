import numpy as np
import pytest
import torch
from torch import nn

from benchmarks.plain_frequency import importances
from faceaudit.data.synthetic import draw_portrait
from faceaudit.explain import frequency
from faceaudit.explain.bands import Bands
from faceaudit.explain.frequency import explain_classes, explain_pairs
from faceaudit.models.base import FaceModel
from faceaudit.models.catalogue import resolve
from faceaudit.models.load import load_model
from faceaudit.models.spec import Preprocessing

CPU = torch.device("cpu")
EXACT = Bands(precision="float32")


def crops_of(count, size=32):
    return np.stack([draw_portrait(row // 2, row, size=size) for row in range(count)])


def small_model():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 15 * 15, 16))
    return FaceModel(network, Preprocessing(color="bgr", mean=140, std=30, size=32)).eval()


def plain(model, crops, pairs):
    return importances(model, crops, pairs, at_once=16)


@pytest.fixture
def passes(monkeypatch):
    """How many images each call of the model got."""
    counted = []

    def prepare(model, *_, **__):
        return lambda pixels: counted.append(len(pixels)) or model(pixels)

    monkeypatch.setattr(frequency, "prepare", prepare)
    return counted


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_importances_equal_the_plain_equations(device):
    model, crops, pairs = small_model(), crops_of(12), np.array([(0, 1), (1, 5), (11, 0), (4, 5), (0, 1)])
    found = explain_pairs(model, crops, pairs, EXACT, device=torch.device(device))
    np.testing.assert_allclose(found.values, plain(model, crops, pairs), atol=1e-4)


def test_sface_equals_the_plain_equations_on_another_engine(real_data):
    from benchmarks.networks import onnx_loops

    path, crops, pairs = real_data / "models/sface.onnx", crops_of(3, 112), np.array([(0, 1), (0, 2)])
    found = explain_pairs(load_model(resolve("sface", weights=str(path))), crops, pairs, Bands(), device=CPU)
    np.testing.assert_allclose(
        found.values, importances(onnx_loops(path)["OpenCV loop on the CPU"], crops, pairs), atol=1e-4
    )


def test_each_face_passes_once_per_band_however_many_pairs_use_it(passes):
    explain_pairs(small_model(), crops_of(30), np.stack(np.triu_indices(20, 1), axis=1), EXACT, device=CPU)
    assert sum(passes) == 20 * (1 + 4)


def test_a_second_try_computes_only_the_parts_that_are_missing(passes, tmp_path):
    crops, pairs = np.tile(crops_of(10), (200, 1, 1, 1)), np.arange(2000).reshape(-1, 2)
    first = explain_pairs(small_model(), crops, pairs, EXACT, device=CPU, state=tmp_path)
    assert max(passes) <= 256
    last = max(tmp_path.rglob("*.npy"), key=lambda part: int(part.stem.rpartition("-")[2]))
    missing = np.load(last).shape[1]
    last.unlink()
    passes.clear()
    second = explain_pairs(small_model(), crops, pairs, EXACT, device=CPU, state=tmp_path)
    assert sum(passes) == 5 * missing < 5 * 1000
    np.testing.assert_array_equal(first.values, second.values)


def test_a_pair_that_no_band_changes_has_no_importance():
    crops = np.concatenate([np.zeros((2, 32, 32, 3), np.uint8), crops_of(2)])
    values = explain_pairs(small_model(), crops, np.array([(0, 1), (2, 3)]), EXACT, device=CPU).values
    assert np.isnan(values[0]).all()
    assert values[1].sum() == pytest.approx(1)


@pytest.mark.parametrize(("noise", "precision"), [(1e-6, "bfloat16"), (0.3, "float32"), (float("nan"), "float32")])
def test_16_bits_are_kept_only_if_a_small_sample_can_correct_them(monkeypatch, noise, precision):
    def prepare(model, device, asked, **_):
        return lambda pixels: model(pixels) + (0 if asked == "float32" else noise * torch.randn(len(pixels), 16))

    monkeypatch.setattr(frequency, "half_precision", lambda device: "bfloat16")
    monkeypatch.setattr(frequency, "prepare", prepare)
    model, crops, pairs = small_model(), crops_of(512), np.arange(512).reshape(-1, 2)
    found = explain_pairs(model, crops, pairs, Bands(), device=CPU)
    assert found.precision == precision
    np.testing.assert_allclose(found.values.mean(axis=0), plain(model, crops, pairs).mean(axis=0), atol=0.002)


def test_16_bits_that_move_the_means_are_corrected_for_each_kind_of_pair(monkeypatch):
    def prepare(model, device, asked, **_):
        """Rounded weights are another network. This one is a little less keen on fine detail."""
        return lambda pixels: model(pixels if asked == "float32" else pixels.lerp(pixels.roll(1, -1), 0.02))

    monkeypatch.setattr(frequency, "half_precision", lambda device: "bfloat16")
    monkeypatch.setattr(frequency, "prepare", prepare)
    model, crops = small_model(), crops_of(3000)
    pairs, genuine = np.arange(3000).reshape(-1, 2), np.arange(1500) % 3 == 0
    pairs[~genuine, 1] = np.roll(pairs[~genuine, 1], 1)
    exact = explain_pairs(model, crops, pairs, EXACT, device=CPU).values
    found = explain_pairs(model, crops, pairs, Bands(), device=CPU, genuine=genuine)
    monkeypatch.setattr(frequency, "correct", lambda *_: None)
    uncorrected = explain_pairs(model, crops, pairs, Bands(), device=CPU, genuine=genuine).values
    assert found.precision == "bfloat16"
    assert np.abs((uncorrected - exact).mean(axis=0)).max() > 0.003
    np.testing.assert_allclose(found.values.sum(axis=1), 1, atol=1e-5)
    for kind in (genuine, ~genuine):
        assert np.abs((found.values - exact)[kind].mean(axis=0)).max() <= 0.002


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_real_16_bit_passes_keep_the_means_within_the_budget(monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(frequency, "half_precision", lambda device: "bfloat16")
    model, crops, pairs = small_model(), crops_of(512), np.arange(512).reshape(-1, 2)
    found = explain_pairs(model, crops, pairs, Bands(), device=torch.device(device))
    np.testing.assert_allclose(found.values.mean(axis=0), plain(model, crops, pairs).mean(axis=0), atol=0.002)


@pytest.mark.parametrize("finish", [lambda logits: logits, lambda logits: logits.softmax(dim=-1)])
def test_a_classifier_that_reads_one_wave_needs_its_band_alone(finish):
    wave = torch.cos(2 * torch.pi * 10 * torch.arange(32) / 32)

    def runner(pixels):
        evidence = (pixels * wave).mean(dim=(1, 2, 3))
        return finish(torch.stack([evidence, -evidence, 0 * evidence], dim=1))[:, None]

    found = explain_classes(
        lambda *_, **__: runner, crops_of(4), np.arange(4), np.array([0, 1, 0, 1]), EXACT, device=CPU
    )
    np.testing.assert_allclose(found.values[:, 0], [[0, 0, 1, 0]] * 4, atol=1e-3)
