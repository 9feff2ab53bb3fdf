from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from faceaudit.config import parse_study
from faceaudit.data.images.align import TEMPLATES
from faceaudit.data.pairing import make_pairs
from faceaudit.errors import UserError
from faceaudit.explain import corruptions, probes
from faceaudit.explain.conditions import CONDITIONS, CORRUPTIONS
from faceaudit.explain.corruptions import corrupted, corrupted_scores
from faceaudit.explain.probes import choose_probes
from faceaudit.models.catalogue import resolve
from faceaudit.models.load import load_model


def texture(count=1, side=112):
    """Return crops with detail of many sizes, which are the same pictures at every side."""
    noise = np.random.default_rng(0).normal(size=(count, 112, 112, 3))
    crops = (128 + sum(50 * size * gaussian_filter(noise, (0, size, size, 0)) for size in (1.5, 6))).clip(0, 255)
    return np.stack([Image.fromarray(crop.astype(np.uint8)).resize((side, side)) for crop in crops])


def views(crop, kind="arcface"):
    return dict(zip(CONDITIONS, corrupted(crop[None], kind, 0)[:, 0].astype(float), strict=True))


def test_corruptions_equal_their_peers():
    crop = texture()[0]
    found = views(crop)
    assert np.abs(found["blur", 2] - gaussian_filter(crop.astype(float), (2.5, 2.5, 0), mode="mirror")).max() < 0.6
    Image.fromarray(crop).save(file := BytesIO(), "JPEG", quality=12)
    assert np.abs(found["jpeg", 2] - Image.open(file)).mean() < 1
    small = Image.fromarray(crop).resize((16, 16), Image.Resampling.BOX).resize((112, 112), Image.Resampling.BILINEAR)
    assert np.abs(found["low_resolution", 3] - small).mean() < 1
    assert np.std(found["noise", 1] - crop) == pytest.approx(10, rel=0.03)
    assert found["darkening", 2].mean() == pytest.approx(0.12 * crop.mean(), rel=0.01)


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_severities_grow_and_follow_the_face_in_larger_and_narrower_crops(name):
    def damage(crop):
        """Return each severity's change to the middle of the face, as seen at 56 px."""
        found, step = views(crop), len(crop) // 56
        changes = [(found[name, severity] - crop).reshape(56, step, -1, step, 3).mean((1, 3)) for severity in (1, 2, 3)]
        return [np.abs(change[:, change.shape[1] // 2 - 24 :][:, :48]).mean() for change in changes]

    square = damage(texture()[0])
    assert square[0] < square[1] < square[2]
    assert damage(texture(side=224)[0]) == pytest.approx(square, rel=0.15)
    assert damage(texture()[0][:, 8:104]) == pytest.approx(square, rel=0.15)


@pytest.mark.parametrize("kind", TEMPLATES)
def test_the_cloth_covers_the_mouth_then_the_nose_and_never_the_eyes(kind):
    x, y = (TEMPLATES[kind] * 112 - (8, 0)).round().astype(int).T
    found = views(np.zeros((112, 96, 3), np.uint8), kind)
    assert found["covering", 1][y, x].any(axis=1).tolist() == [False, False, False, True, True]
    assert found["covering", 3][y, x].any(axis=1).tolist() == [False, False, True, True, True]


def test_noise_belongs_to_the_image_and_not_to_its_place():
    crops = texture(3)
    found, noisy = corrupted(crops, "arcface", 0), CONDITIONS.index(("noise", 1))
    assert (corrupted(crops[::-1], "arcface", 0)[:, ::-1] == found).all()
    assert abs(np.corrcoef((found[noisy] - crops.astype(float)).reshape(3, -1))[0, 1]) < 0.05
    assert (corrupted(crops, "arcface", 1)[noisy] != found[noisy]).any()


@torch.no_grad()
def test_scores_equal_a_plain_loop_and_a_second_run_resumes(tmp_path, monkeypatch):
    model = load_model(resolve("iresnet18", options={"width": 4, "embedding": 16}, size=32)).eval()

    def embed(images):
        return model(torch.from_numpy(images).permute(0, 3, 1, 2).float())

    crops, a, b = texture(4, 32), np.array([3, 1, 3]), np.array([0, 2, 1])
    arguments = model, crops, a, embed(crops).numpy(), b
    settings = {"seed": 0, "device": torch.device("cpu"), "state": tmp_path}
    found = corrupted_scores(*arguments, **settings)
    plain = [torch.cosine_similarity(embed(view), embed(crops[b])) for view in corrupted(crops[a], "arcface", 0)]
    np.testing.assert_allclose(found, np.transpose(plain), atol=1e-5)
    monkeypatch.delattr(corruptions, "corrupted")
    assert (corrupted_scores(*arguments, **settings) == found).all()


FACES = pd.DataFrame({"path": [f"{row:03}.png" for row in range(400)], "identity": np.arange(400) // 4}).astype(str)


def chosen(faces, most):
    pairs = make_pairs(faces, 0)
    cases, *sides = choose_probes(faces, pairs, most, 0)
    probe, reference = (faces["path"].to_numpy()[side] for side in sides)
    found = pd.DataFrame({"probe": probe, "reference": reference, "genuine": pairs["genuine"].to_numpy()[cases]})
    return found.sort_values(["probe", "reference"], ignore_index=True)


@pytest.mark.parametrize("most", [100, 4000])
def test_probes_and_pairs_do_not_depend_on_the_order_of_rows(most, monkeypatch):
    monkeypatch.setattr(probes, "MOST_PAIRS", 5000)
    found = chosen(FACES, most)
    assert found.equals(chosen(FACES.sample(frac=1, random_state=0, ignore_index=True), most))
    assert (~found["genuine"]).sum() == 5000
    assert found.query("genuine").eval("probe < reference").mean() == pytest.approx(0.5, abs=0.1)


def test_a_sample_of_probes_reaches_everybody_and_without_one_every_genuine_pair_counts():
    assert sorted(int(path[:3]) // 4 for path in chosen(FACES, 100)["probe"].unique()) == list(range(100))
    whole = chosen(FACES, 4000)
    assert (whole["genuine"].sum(), whole["probe"].nunique()) == (600, 300)


def test_saved_embeddings_are_refused():
    task = {"datasets": {"set": ["sex"]}, "embeddings": {"theirs": {"path": "e.npy"}}, "corruptions": {}}
    with pytest.raises(UserError, match="need a model to run"):
        parse_study({"output": ".", "datasets": {"set": {"path": "faces.csv"}}, "verification": task}, "study")
