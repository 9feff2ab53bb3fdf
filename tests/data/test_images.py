import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from faceaudit.data.images.pixels import UnreadableImage, decode
from faceaudit.data.images.resizing import resample

COLOUR = np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8)
GREY = COLOUR[..., 0]


def saved(image, form, **options):
    stream = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(stream, form, **options)
    return stream.getvalue()


@pytest.mark.parametrize(
    "encoded",
    [
        saved(COLOUR, "PNG"),
        saved(COLOUR, "BMP"),
        saved(COLOUR, "WEBP", lossless=True),
        saved(np.dstack([COLOUR, GREY]), "PNG"),
        saved(Image.fromarray(COLOUR).convert("CMYK"), "TIFF"),
        cv2.imencode(".png", COLOUR[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        cv2.imencode(".tiff", COLOUR[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    ],
    ids=["png", "bmp", "webp", "transparent", "cmyk", "16-bit png", "16-bit tiff"],
)
def test_colour_images_give_the_clean_pixels(encoded):
    np.testing.assert_array_equal(decode(encoded), COLOUR, strict=True)


@pytest.mark.parametrize(
    "encoded",
    [
        saved(GREY, "PNG"),
        saved(GREY, "GIF"),
        saved(COLOUR[..., :2], "PNG"),
        saved(GREY.astype(np.uint16) * 257, "PNG"),
        saved(GREY.astype(np.uint16) * 257, "PPM"),
        saved((GREY.astype(np.uint16) * 256).astype(">u2"), "TIFF"),
    ],
    ids=["png", "gif", "transparent", "16-bit png", "16-bit pgm", "big-endian tiff"],
)
def test_grey_images_give_three_equal_channels(encoded):
    np.testing.assert_array_equal(decode(encoded), np.dstack([GREY] * 3), strict=True)


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency_gives_its_colours():
    palette = COLOUR.reshape(-1, 3)[:256]
    image = Image.fromarray(GREY)
    image.putpalette(palette.tobytes())
    np.testing.assert_array_equal(decode(saved(image, "PNG", transparency=bytes(range(256)))), palette[GREY])


def test_jpegs_equal_those_of_opencv_and_cmyk_is_not_inverted():
    for encoded in saved(COLOUR, "JPEG"), saved(COLOUR, "JPEG", progressive=True) + b"a phone's trailer\xff\xda\0\0":
        expected = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        assert cv2.absdiff(decode(encoded), expected).max() <= 1
    cmyk = saved(Image.fromarray(COLOUR).convert("CMYK"), "JPEG", quality=100)
    assert cv2.absdiff(decode(cmyk), COLOUR).max() <= 3


@pytest.mark.parametrize("form", ["PNG", "WEBP", "TIFF", "JPEG"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [
        (2, COLOUR[:, ::-1]),
        (3, np.rot90(COLOUR, 2)),
        (4, COLOUR[::-1]),
        (5, COLOUR.swapaxes(0, 1)),
        (6, np.rot90(COLOUR)),
        (7, np.rot90(COLOUR, 2).swapaxes(0, 1)),
        (8, np.rot90(COLOUR, -1)),
    ],
)
def test_exif_orientation_is_undone(form, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"WEBP": {"lossless": True}, "JPEG": {"quality": 100, "subsampling": 0}}.get(form, {})
    difference = cv2.absdiff(decode(saved(stored, form, exif=exif, **options)), COLOUR)
    assert difference.max() <= (5 if form == "JPEG" else 0)


@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, 1), (8, -1)])
def test_an_iphones_photo_is_turned_upright_once(orientation, turns):
    """Such a file says how it lies twice: in its container, and in its EXIF data."""
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    upright = cv2.resize(COLOUR[:3, :4], (128, 96))
    stored = pillow_heif.from_bytes("RGB", np.rot90(upright, turns).shape[1::-1], np.rot90(upright, turns).tobytes())
    stored.save(stream, quality=-1, chroma=444, exif=exif.tobytes())
    assert cv2.absdiff(decode(stream.getvalue()), upright).max() <= 3
    with pytest.raises(UnreadableImage, match="truncated"):
        decode(stream.getvalue()[:-500])


def test_other_formats_do_not_load_the_heic_library():
    code = "import sys; from faceaudit.data.images.pixels import decode; decode(sys.stdin.buffer.read()); "
    command = [sys.executable, "-c", code + "sys.exit('pillow_heif' in sys.modules)"]
    assert subprocess.run(command, input=saved(COLOUR, "AVIF")).returncode == 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"])
def test_a_truncated_file_is_never_half_an_image(form):
    encoded = saved(COLOUR, form)
    for length in range(0, len(encoded) - 40, 37):
        with pytest.raises(UnreadableImage, match=r"empty|truncated|damaged") as error:
            decode(encoded[:length])
        assert "0x" not in str(error.value)


def test_a_jpeg_that_ends_in_zeros_is_truncated():
    encoded = saved(COLOUR, "JPEG", quality=95)
    with pytest.raises(UnreadableImage, match="truncated"):
        decode(encoded[: len(encoded) // 2] + bytes(100_000))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sides", [(12_000, 12_000), (30_000, 30_000), (40_000, 10)])
def test_a_huge_image_is_refused_from_its_header(sides):
    encoded = saved(COLOUR, "PNG")
    header = b"IHDR" + struct.pack(">II", *sides) + encoded[24:29]
    with pytest.raises(UnreadableImage, match="limit of 120,000,000 pixels"):
        decode(encoded[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded[33:])


def test_floating_point_samples_are_not_guessed_at():
    with pytest.raises(UnreadableImage, match="floating-point"):
        decode(saved(GREY.astype(np.float32) / 255, "TIFF"))


@pytest.mark.parametrize(
    ("resize", "lowest", "highest"),
    [
        ("bilinear", 75, 95),
        ("bicubic", 75, 95),
        ("lanczos", 75, 95),
        ("area", 85, 85),
        ("bilinear-aliased", 255, 255),
        ("nearest", 255, 255),
    ],
)
def test_only_the_antialiased_resamplers_average_fine_stripes(resize, lowest, highest):
    stripes = np.zeros((48, 48, 3), np.uint8)
    stripes[:, 1::3] = 255
    small = resample(stripes, 16, resize)
    assert small.shape == (16, 16, 3)
    assert lowest <= small[:, 2:-2].min() <= small[:, 2:-2].max() <= highest
