import hashlib

import cv2
import numpy as np
import pytest

from faceaudit.data.fetch.sources import SOURCES
from faceaudit.data.images.align import TEMPLATES, NoFace, align
from faceaudit.data.images.detect import Detector
from faceaudit.data.images.pixels import decode
from faceaudit.data.images.yunet import YuNet
from faceaudit.errors import UserError


@pytest.fixture(scope="module")
def detector(real_data):
    return Detector(real_data / "models/yunet_n_dynamic.onnx")


@pytest.fixture(scope="module")
def portraits(real_data, detector):
    images = [decode(path.read_bytes()) for path in sorted(real_data.glob("london/*/*.jpg"))[::103]]
    return [(image, detector.subject(image).landmarks) for image in images]


def scaled(image, landmarks, side):
    scale = side / len(image)
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    return image, (landmarks + 0.5) * scale - 0.5


def paste(canvas, portrait, side, left, top):
    canvas[top : top + side, left : left + side], landmarks = scaled(*portrait, side)
    return landmarks + np.array([left, top])


def assert_near(found, expected):
    """Within a fifth of the distance from the eyes to the mouth, on average."""
    assert np.linalg.norm(found - expected, axis=1).mean() < 0.2 * np.ptp(expected[:, 1])


@pytest.mark.parametrize(("width", "height", "side"), [(2444, 1718, 1718), (3024, 4032, 3000), (4032, 3024, 130)])
def test_large_photographs(detector, portraits, width, height, side):
    for portrait in portraits[:3]:
        canvas = np.full((height, width, 3), 200, np.uint8)
        expected = paste(canvas, portrait, side, (width - side) // 2, (height - side) // 2)
        assert_near(detector.subject(canvas).landmarks, expected)


@pytest.mark.parametrize("side", [24, 48, 112, 640, 1500])
def test_tight_crops_of_any_size(detector, portraits, side):
    for image, landmarks in portraits:
        half = int(np.ptp(landmarks[:, 1]))
        left, top = corner = landmarks.mean(axis=0).astype(int) - half
        tight, expected = scaled(image[top : top + 2 * half, left : left + 2 * half], landmarks - corner, side)
        assert_near(detector.subject(tight).landmarks, expected)


def test_the_central_face_wins_over_a_larger_one(detector, portraits):
    canvas = np.full((400, 1000, 3), 200, np.uint8)
    paste(canvas, portraits[0], 400, 0, 0)
    expected = paste(canvas, portraits[1], 200, 400, 100)
    assert_near(detector.subject(canvas).landmarks, expected)


@pytest.mark.parametrize("left", [470, 425], ids=["near the centre", "at the centre"])
def test_a_tiny_bystander_is_counted_and_passed_over(detector, portraits, left):
    canvas = np.full((450, 900, 3), 225, np.uint8)
    expected = paste(canvas, portraits[0], 420, 0, 0)
    paste(canvas, portraits[1], 70, left, 190)
    subject = detector.subject(canvas)
    assert_near(subject.landmarks, expected)
    assert subject.faces == 2


def test_of_two_equal_faces_neither_is_guessed(detector, portraits):
    with pytest.raises(NoFace, match="none is clearly the subject"):
        detector.subject(np.hstack([portraits[0][0], portraits[1][0]]))


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_gives_the_upright_photos_crop(detector, portraits, turns):
    for portrait, _ in portraits:
        upright = np.ascontiguousarray(portrait[:, 30:400])
        images = upright, np.ascontiguousarray(np.rot90(upright, turns))
        subjects = [detector.subject(image) for image in images]
        assert [subject.turns for subject in subjects] == [0, 4 - turns]
        crops = [align(i, s.landmarks, "arcface", 112, "bilinear") for i, s in zip(images, subjects, strict=True)]
        assert cv2.absdiff(*crops).mean() < 0.1


def test_the_default_download_is_the_detector_that_is_tested(real_data):
    digest = hashlib.sha256((real_data / "models/yunet_n_dynamic.onnx").read_bytes()).hexdigest()
    assert SOURCES["yunet"].files[0].checksum == f"sha256:{digest}"


def test_the_fairface_template_frames_faces_as_fairface_does(detector, real_data):
    images = [decode((real_data / f"fairface/val/{number}.jpg").read_bytes()) for number in range(1001, 1061)]
    median = np.median([detector.subject(image).landmarks / len(image) for image in images], axis=0)
    np.testing.assert_allclose(median, TEMPLATES["fairface"], atol=0.03)


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (250, 250)])
def test_a_blank_image_has_no_face(detector, shape):
    with pytest.raises(NoFace):
        detector.subject(np.full((*shape, 3), 128, np.uint8))


@pytest.mark.parametrize("kind", ["missing", "empty", "web page", "truncated", "another model"])
def test_a_bad_detector_file_is_named(kind, real_data, tmp_path):
    contents = {
        "empty": b"",
        "web page": b"<!DOCTYPE html><html></html>",
        "truncated": (real_data / "models/yunet_n_dynamic.onnx").read_bytes()[:100_000],
        "another model": (real_data / "models/gender-v1.onnx").read_bytes(),
    }
    if kind in contents:
        (tmp_path / "yunet.onnx").write_bytes(contents[kind])
    with pytest.raises(UserError, match=r"yunet\.onnx"):
        Detector(tmp_path / "yunet.onnx")


def test_faces_equal_those_of_opencvs_own_class(real_data):
    model = real_data / "models/yunet_n_dynamic.onnx"
    two = np.hstack([cv2.imread(str(path)) for path in sorted(real_data.glob("london/*_front/001_*.jpg"))])[:410]
    expected = cv2.FaceDetectorYN.create(str(model), "", two.shape[1::-1], 0.5).detect(two)[1][:, :14].reshape(-1, 7, 2)
    expected[:, 1] += expected[:, 0]
    assert len(expected) == 2
    np.testing.assert_allclose(YuNet(model.read_bytes()).faces(two[..., ::-1])[0], expected, atol=0.01)
