"""The one way from an image file to pixels, shared by training, evaluation and prediction."""

import io
import itertools
import numbers
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from recipes.config.data import DataConfig
from recipes.errors import UserError

MAX_PIXELS = 150_000_000
MAX_SIDE = 4096  # Of a model's input.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
THREADS = min(8, os.cpu_count() or 1)
_TURNED = (5, 6, 7, 8)  # The EXIF orientations that swap height and width.
_TOO_LARGE = f"has more than {MAX_PIXELS:,} pixels, the limit. Shrink it"

# `MAX_PIXELS` replaces the lower limit at which Pillow only warns.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

Size = tuple[int, int]
Item = TypeVar("Item")
Result = TypeVar("Result")


class BadImage(Exception):
    """The message continues a sentence that starts with the image's name."""


@dataclass(slots=True)
class Picture:
    """An image that is not decoded yet: a path or encoded bytes, and a box to crop it to."""

    name: str
    content: Path | bytes
    box: Sequence[float] | None = None


def as_size(value: Any, argument: str = "data.image_size") -> Size:
    """`(height, width)` from a number, a pair, or text such as "64x128"."""
    if isinstance(value, str):
        parts = re.split("[x×]", value.lower())
        sides: list[Any] = [int(part) if part.strip().isdecimal() else None for part in parts]
    else:
        sides = list(value) if isinstance(value, Iterable) else [value]
    whole = all(isinstance(side, numbers.Integral) and not isinstance(side, bool) for side in sides)
    if not (whole and len(sides) in (1, 2) and all(1 <= side <= MAX_SIDE for side in sides)):
        raise UserError(
            f"`{argument}` must be a whole number from 1 to {MAX_SIDE}, or a height and a width "
            f"such as 64x128. Received: {value!r}"
        )
    return int(sides[0]), int(sides[-1])


def stored_size(config: DataConfig) -> Size:
    """The size that images are decoded to, before any crop."""
    crop = as_size(config.image_size)
    size = as_size(config.resize, "data.resize") if config.resize else crop
    if size[0] < crop[0] or size[1] < crop[1]:
        raise UserError(
            "`data.image_size` is cropped from `data.resize`, so it cannot be larger. "
            f"Received: image_size={crop[0]}x{crop[1]}, resize={size[0]}x{size[1]}"
        )
    return size


def center_crop(images: np.ndarray, size: Any) -> np.ndarray:
    """The middle of images of shape `(..., height, width, channels)`."""
    height, width = as_size(size)
    top, left = (images.shape[-3] - height) // 2, (images.shape[-2] - width) // 2
    if min(top, left) < 0:
        raise ValueError(f"Cannot crop {height}x{width} from images of shape {images.shape}.")
    return images[..., top : top + height, left : left + width, :]


def decode(content: Path | bytes, size: Size, box: Sequence[float] | None = None) -> np.ndarray:
    """Upright RGB pixels, uint8 of shape `(height, width, 3)`, stretched to `size`.

    `box` is `(x0, y0, x1, y1)` in pixels. Where it leaves the image, the crop is black.
    Run folders store hashes of these pixels, so a change to them needs a migration.
    """
    if isinstance(content, Path) and not os.path.isfile(content):
        raise BadImage("is not a file" if os.path.exists(content) else "does not exist")
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        with Image.open(file, formats=FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise BadImage(_TOO_LARGE)
            if box is None:
                _decode_smaller(opened, size)
            ImageOps.exif_transpose(opened, in_place=True)
            image = _as_rgb(opened)
            if box is not None:
                image = _crop(image, box)
            return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR))
    except BadImage:
        raise
    except Image.DecompressionBombError:
        raise BadImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise BadImage("is not a JPEG, PNG, WebP, BMP, TIFF, GIF or PPM image") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files.
        raise BadImage(f"cannot be read ({error})") from error


def decode_inputs(
    inputs: dict[str, Picture | np.ndarray], size: Size
) -> tuple[dict[str, np.ndarray], list[str]]:
    """One example's inputs as arrays, and what is wrong with those that are left out."""
    arrays, problems = {}, []
    for key, value in inputs.items():
        if not isinstance(value, Picture):
            arrays[key] = value
        elif not value.name:
            problems.append(f"`{key}` is empty")
        else:
            try:
                arrays[key] = decode(value.content, size, value.box)
            except BadImage as error:
                problems.append(f'"{value.name}" {error}')
    return arrays, problems


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 16 * THREADS
) -> Iterator[Result]:
    """`map` in threads and in order, with about `ahead` results waiting."""
    pool = ThreadPoolExecutor(THREADS, thread_name_prefix="decode")
    waiting: deque[Future[list[Result]]] = deque()
    # Handing over one small image at a time costs a good part of decoding it.
    remaining, size = iter(items), max(1, ahead // (2 * THREADS))
    try:
        while chunk := list(itertools.islice(remaining, size)):
            waiting.append(pool.submit(lambda part: list(map(function, part)), chunk))
            if len(waiting) * size > ahead:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _decode_smaller(image: Image.Image, size: Size) -> None:
    """Lets a JPEG decode at a fraction of its size, with a margin for the resize to antialias."""
    turned = image.getexif().get(ExifTags.Base.Orientation) in _TURNED
    height, width = size[::-1] if turned else size
    image.draft(None, (3 * width // 2, 3 * height // 2))


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
        pixels, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not (pixels.min() >= 0 and pixels.max() <= white):
            raise BadImage(f"has values outside 0 to {white}. Save it with 8 or 16 bits")
        image = Image.fromarray(np.rint(pixels * np.float32(255 / white)).astype("uint8"))
    if image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _crop(image: Image.Image, box: Sequence[float]) -> Image.Image:
    x0, y0, x1, y1 = np.rint(box).tolist()
    if not (x0 < x1 and y0 < y1 and (x1 - x0) * (y1 - y0) <= MAX_PIXELS):
        raise BadImage(f"has an empty or unbounded box, {(x0, y0, x1, y1)}")
    return image.crop((x0, y0, x1, y1))
