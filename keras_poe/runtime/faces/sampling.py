"""Reading a part of a large picture, without copying the rest of it."""

import math
from typing import Any

import numpy as np
from PIL import Image

from keras_poe.runtime import images

Frame = Image.Image | np.ndarray  # RGB in 8 bits.


def as_frame(picture: Any) -> Frame:
    """A path, a file's bytes, a PIL image or an array. A camera's RGB array is used as it is."""
    plain = isinstance(picture, np.ndarray) and picture.dtype == "uint8" and picture.size
    if plain and picture.shape[2:] == (3,):
        return np.ascontiguousarray(picture)
    return images.as_rgb(images.open_image(picture))


def size_of(frame: Frame) -> tuple[int, int]:
    """The width and the height."""
    return frame.size if isinstance(frame, Image.Image) else (frame.shape[1], frame.shape[0])


def warped(
    frame: Frame, to_frame: np.ndarray, size: tuple[int, int], mode: str = "RGB"
) -> np.ndarray:
    """A picture of `size`, (width, height), that is black where it leaves the frame.

    `to_frame` is the homography from its pixels to the frame's. In both, as in OpenCV, whole
    numbers are the centres of pixels.
    """
    width, height = size
    to_frame = _moved(0.5, 0.5) @ to_frame @ _moved(-0.5, -0.5)  # Pillow counts from a corner.
    corners = to_frame @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
    xs, ys = (corners[:2] / corners[2]).tolist()
    # Whole blocks of pixels are averaged first, since sampling alone would alias.
    block = max(1, int(math.hypot(xs[2] - xs[0], ys[2] - ys[0]) / height))
    left, top = (max(0, math.floor(min(x)) - 2 * block) for x in (xs, ys))
    ends = zip((xs, ys), size_of(frame), strict=True)
    right, bottom = (min(end, math.ceil(max(x)) + 2 * block) for x, end in ends)
    if left >= right or top >= bottom:
        return np.asarray(Image.new(mode, size))
    if isinstance(frame, Image.Image):
        part = frame.crop((left, top, right, bottom))
    else:
        part = Image.fromarray(frame[top:bottom, left:right])
    part = part if mode == "RGB" else part.convert(mode)
    part = part.reduce(block) if block > 1 else part
    matrix = _moved(-left, -top) @ to_frame
    numbers = (matrix / [[block], [block], [1]] / matrix[2, 2]).ravel().tolist()[:8]
    kind = Image.Transform.PERSPECTIVE if any(numbers[6:]) else Image.Transform.AFFINE
    return np.asarray(part.transform(size, kind, numbers, Image.Resampling.BILINEAR))


def picked(frame: Frame, to_frame: np.ndarray, side: int) -> np.ndarray:
    """A square like `warped`'s, of the nearest pixels alone: several times faster, and rougher.

    `to_frame` must be affine.
    """
    if isinstance(frame, Image.Image):
        numbers = (_moved(0.5, 0.5) @ to_frame @ _moved(-0.5, -0.5))[:2].ravel().tolist()
        return np.asarray(frame.transform((side, side), Image.Transform.AFFINE, numbers))
    height, width, _ = frame.shape
    steps = np.arange(side)
    # In 256ths of a pixel, so that all the work is on whole numbers.
    xs, ys = (
        (256 * (a * steps + c + 0.5)).astype("int32") + (256 * b * steps).astype("int32")[:, None]
        for a, b, c in to_frame[:2].tolist()
    )
    xs >>= 8
    ys >>= 8
    pixels = frame.reshape(-1, 3).view("V3").take(ys * width + xs, mode="clip")
    pixels = pixels.view("uint8").reshape(side, side, 3)
    ends = slice(None, None, side - 1)
    if any(
        x[ends, ends].min() < 0 or x[ends, ends].max() >= n for x, n in ((xs, width), (ys, height))
    ):
        outside = (xs.view("uint32") >= width) | (ys.view("uint32") >= height)
        pixels.view("V3")[..., 0][outside] = np.zeros((), "V3")
    return pixels


def _moved(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])
