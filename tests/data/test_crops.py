import errno
import resource
import shutil
import tracemalloc

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.alignment import TEMPLATE, plain_crops
from faceaudit.data.dataset import LANDMARKS
from faceaudit.data.images.crops import write_crops

NOISE = np.random.default_rng(0).integers(0, 256, (150, 140, 3), np.uint8)


def no_detector():
    pytest.fail("no face needs the detector")


def crops_of(faces, root, store, **changes):
    settings = {"crop": "arcface", "size": 112, "resize": "bilinear", "aligned": False, "threads": 2}
    outcome = write_crops(pd.DataFrame(faces), root, store, **{**settings, "detector": no_detector, **changes})
    return np.load(store, mmap_mode="r"), outcome


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "visages d'été"
    folder.mkdir()
    Image.fromarray(NOISE).save(folder / "Zoë 1.png")
    return folder


def test_all_of_london_is_found_and_equals_the_plain_pipeline(real_data, tmp_path):
    paths, detector = sorted(real_data.glob("london/*/*.jpg")), real_data / "models/yunet_n_dynamic.onnx"
    crops, outcome = crops_of({"path": map(str, paths)}, real_data, tmp_path / "crops.npy", detector=lambda: detector)
    assert outcome["status"].tolist() == ["ok"] * 612
    for crop, plain in zip(crops[::12], plain_crops(paths[::12], detector), strict=True):
        assert cv2.absdiff(crop, plain).mean() < 0.01


def test_the_store_is_the_same_for_any_number_of_threads(real_data, tmp_path, capfd):
    pairs = zip(sorted(real_data.glob("london/*/*.jpg"))[:12], range(1, 13), strict=True)
    faces = {"path": [name for path, number in pairs for name in (str(path), f"fairface/val/{number}.jpg")]}
    detector = shutil.copy(real_data / "models/yunet_n_dynamic.onnx", tmp_path / "détecteur 1.onnx")
    stores = [
        crops_of(faces, real_data, tmp_path / f"{threads}.npy", threads=threads, detector=lambda: detector)[0]
        for threads in (1, 2, 5)
    ]
    assert stores[0].any(axis=(1, 2, 3)).all()
    np.testing.assert_array_equal(stores[0], stores[1])
    np.testing.assert_array_equal(stores[0], stores[2])
    assert capfd.readouterr().err == ""


def test_supplied_landmarks_need_no_detector(folder):
    faces = pd.DataFrame([(TEMPLATE + np.array([20, 30])).ravel()], columns=LANDMARKS).assign(path="Zoë 1.png")
    crops, _ = crops_of(faces, folder, folder / "crops.npy")
    np.testing.assert_array_equal(crops, NOISE[None, 30:142, 20:132], strict=True)


@pytest.mark.parametrize(
    ("columns", "repair"),
    [
        (lambda points: points.transpose(0, 2, 1), "five x, then five y"),
        (lambda points: points[..., ::-1], "y before x"),
        (lambda points: points[:, [2, 0, 1, 3, 4]], "the points in another order"),
        (lambda points: points[:, [0, 1, 2, 4, 3]], "the points in another order"),
    ],
)
def test_landmark_columns_in_another_order_are_put_right(folder, columns, repair):
    points = TEMPLATE + np.array([20, 30]) + np.random.default_rng(0).normal(0, 1.5, (9, 5, 2))
    tables = (
        pd.DataFrame(p.reshape(9, 10), columns=LANDMARKS).assign(path="Zoë 1.png") for p in (points, columns(points))
    )
    (right, plain), (mended, outcome) = (crops_of(t, folder, folder / f"{n}.npy") for n, t in enumerate(tables))
    np.testing.assert_array_equal(mended, right)
    assert set(plain["repair"]) == {""} and set(outcome["repair"]) == {f"landmarks read as {repair}"}


def test_one_faces_jumbled_landmarks_are_a_failure_and_a_profiles_are_not(folder):
    profile = np.array([[60, 50], [66, 50], [85, 70], [58, 92], [64, 92]])
    points = np.array([TEMPLATE] * 5 + [profile, TEMPLATE[[2, 1, 0, 3, 4]], TEMPLATE[[0, 1, 2, 4, 3]]])
    faces = pd.DataFrame(points.reshape(-1, 10), columns=LANDMARKS).assign(path="Zoë 1.png")
    outcome = crops_of(faces, folder, folder / "crops.npy")[1]
    assert outcome["status"].tolist() == ["ok"] * 6 + ["no_face"] * 2
    assert outcome["photo"].tolist() == [0] * 5 + [5, pd.NA, pd.NA]


def test_finished_crops_are_only_resized(folder):
    crops, _ = crops_of({"path": ["Zoë 1.png"]}, folder, folder / "crops.npy", aligned=True, size=32)
    np.testing.assert_array_equal(crops[0], Image.fromarray(NOISE).resize((32, 32), Image.Resampling.BILINEAR))


def test_failures_keep_their_rows_and_give_a_reason(folder, real_data):
    (folder / "cut.png").write_bytes((folder / "Zoë 1.png").read_bytes()[:30_000])
    Image.new("RGB", (100, 100), "grey").save(folder / "wall.jpg")
    faces = pd.DataFrame({"path": ["gone.jpg", "cut.png", "Zoë 1.png", "wall.jpg"]}).reindex(
        columns=["path", *LANDMARKS]
    )
    faces.loc[2, LANDMARKS] = TEMPLATE.ravel()
    detector = real_data / "models/yunet_n_dynamic.onnx"
    crops, outcome = crops_of(faces, folder, folder / "crops.npy", detector=lambda: detector)
    assert outcome["status"].tolist() == ["unreadable", "unreadable", "ok", "no_face"]
    for reason, word in zip(outcome["reason"][[0, 1, 3]], ["No such file", "truncated", "no face"], strict=True):
        assert word in reason
    np.testing.assert_array_equal(crops[2], NOISE[:112, :112])
    assert not crops[[0, 1, 3]].any()


def test_no_faces_give_an_empty_store(tmp_path):
    crops, outcome = crops_of({"path": []}, tmp_path, tmp_path / "crops.npy")
    assert crops.shape == (0, 112, 112, 3)
    assert outcome.shape == (0, 7)


def test_memory_does_not_hold_the_store(tmp_path):
    Image.fromarray(NOISE[:112, :112]).save(tmp_path / "face.bmp")
    tracemalloc.start()
    crops, _ = crops_of({"path": ["face.bmp"] * 2000}, tmp_path, tmp_path / "crops.npy", aligned=True)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_array_equal(crops[-1], NOISE[:112, :112])
    assert peak < crops.nbytes / 5


def test_a_failed_write_is_an_oserror_and_spares_the_old_store(folder):
    store = folder / "out" / "crops.npy"
    crops_of({"path": ["Zoë 1.png"]}, folder, store, aligned=True)
    before, limits = store.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            crops_of({"path": ["Zoë 1.png"] * 300}, folder, store, aligned=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(store.parent.iterdir()) == [store]
    assert store.read_bytes() == before


def test_a_store_that_cannot_fit_is_refused_at_once(folder, monkeypatch):
    usage = shutil.disk_usage(folder)._replace(free=10_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match=r"need 0\.04 GB, and the disk has 0\.01 GB") as error:
        crops_of({"path": ["Zoë 1.png"] * 1000}, folder, folder / "out" / "crops.npy", aligned=True)
    assert error.value.errno == errno.ENOSPC
    assert not list((folder / "out").iterdir())
