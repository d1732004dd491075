"""Decoding raw images, and encoding them as they are stored."""

import io

import numpy as np
from PIL import Image

from tfds_builders.errors import Unusable

SUFFIXES = (".jpg", ".jpeg", ".png")
MIN_SIDE = 8
MAX_PIXELS = 80_000_000


def decode(data: bytes) -> Image.Image:
    """Decodes a whole image in its own colour mode, or raises `Unusable`."""
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "BMP", "WEBP"))
        if min(image.size) < MIN_SIDE:
            raise Unusable("image too small")
        if image.width * image.height > MAX_PIXELS:
            raise Unusable("image too large")
        image.load()
    except Image.DecompressionBombError as error:
        raise Unusable("image too large") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise Unusable("unreadable image") from error
    return image


def rgb(image: Image.Image) -> Image.Image:
    """Converts to 8-bit RGB. Pillow alone would clip 16-bit grey to white."""
    if image.mode == "I;16":
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def stored(data: bytes) -> tuple[bytes, tuple[int, int]]:
    """Checks an image, and returns bytes that decode to RGB, with its width and height.

    Intact RGB and grey JPEG and PNG files are kept byte for byte.
    """
    image = decode(data)
    plain = image.mode in ("RGB", "L") and _intact(data, image.format)
    return data if plain else jpeg(rgb(image)), image.size


def _intact(data: bytes, image_format: str | None) -> bool:
    """Whether a file is free of the damage that Pillow forgives and TensorFlow does not."""
    if image_format == "JPEG":
        return data.endswith(b"\xff\xd9")
    if image_format != "PNG" or not data.endswith(b"\0\0\0\0IEND\xaeB`\x82"):
        return False
    try:
        Image.open(io.BytesIO(data)).verify()
    except (OSError, SyntaxError):
        return False
    return True


def jpeg(image: Image.Image) -> bytes:
    """Encodes a photograph with little loss."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=95)
    return buffer.getvalue()


def png(pixels: np.ndarray) -> bytes:
    """Encodes uint8 pixels without loss."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def crop(image: Image.Image, x: float, y: float, width: float, height: float) -> bytes:
    """Cuts out a box, black where it leaves the image, and encodes it."""
    overlaps = -width < x < image.width and -height < y < image.height
    if not (overlaps and 1 <= min(width, height) <= max(width, height) <= 4 * max(image.size)):
        raise Unusable("impossible box")
    left, top = round(x), round(y)
    return jpeg(image.crop((left, top, left + round(width), top + round(height))))
