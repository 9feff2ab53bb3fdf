"""Decode image files to upright RGB pixels, and resize them."""

import io
import warnings

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

MAX_PIXELS = 120_000_000
MAX_SIDE = 32_000
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")

_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side; scale it down"
_END_OF_JPEG = b"\xff\xd9"


# Pillow warns from 89 million pixels on, which phones exceed. MAX_PIXELS stands in its place.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class UnreadableImage(OSError):
    """Bytes that are not a whole image. The message is the reason."""


def decode(encoded: bytes) -> np.ndarray:
    """Decode an image file to uint8 RGB of shape (height, width, 3), turned upright as its EXIF data says.

    Sixteen-bit samples keep their high byte. An alpha channel is dropped, as the loaders that face models are trained
    with drop it. CMYK goes through its colour profile if it has one; the profiles of RGB images are ignored.

    Raises:
        UnreadableImage: If the file is cut short, damaged, of another format or over `MAX_PIXELS` or `MAX_SIDE`.
    """
    if not encoded:
        raise UnreadableImage("the file is empty")
    stream = io.BytesIO(encoded)
    try:
        image = _open(stream)
        if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
            raise UnreadableImage(_TOO_LARGE)
        # An interrupted copy can end in zeros, which libjpeg would take for pixels.
        if image.format == "JPEG" and encoded.rfind(_END_OF_JPEG, stream.tell()) < 0:
            raise UnreadableImage("the file is truncated")
        ImageOps.exif_transpose(image, in_place=True)
        return _rgb(image)
    except (UnreadableImage, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(f"the file is damaged, or none of {', '.join(FORMATS)}, HEIC") from error
    except Exception as error:  # Pillow's decoders raise a dozen types
        raise UnreadableImage(f"the file is truncated or damaged ({error})") from error


def _open(stream: io.BytesIO) -> Image.Image:
    opening = stream.getvalue()[:40]
    if opening[4:8] != b"ftyp" or b"avif" in opening:  # AVIF shares its container with HEIC.
        return Image.open(stream, formats=FORMATS)
    from pillow_heif import HeifImageFile

    return HeifImageFile(stream)


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise UnreadableImage("floating-point samples have no fixed range; save the image with 8 or 16 bits")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "CMYK", "RGB")
        image = transform.apply(image)
    image.info.pop("transparency", None)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
