"""The labels and crops that the 300W-LP and BIWI builders share.

Boxes are (x0, y0, x1, y1) in pixels, with an exclusive end.
"""

from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from tfds_builders.base import Example, Label, vector
from tfds_builders.errors import Unusable

POSE_LABELS = {
    "yaw": Label("degrees", "positive turns the nose to the image's left"),
    "pitch": Label("degrees", "positive looks up"),
    "roll": Label("degrees", "positive is clockwise in the image"),
}
POSE_PROTOCOLS = {"fsanet": 1, "hopenet": 1}
POSE_VERSION = tfds.core.Version("1.1.0")


def pose_features() -> dict[str, Any]:
    """The three angles, the tight face box, each protocol's crop, and HopeNet's square of it."""
    boxes = {f"{name}_box": vector(4) for name in ("face", *POSE_PROTOCOLS)}
    return {**dict.fromkeys(POSE_LABELS, np.float32), **boxes, "hopenet_square": vector(4)}


def pose_labels(degrees: np.ndarray) -> Example:
    """Names (yaw, pitch, roll), or raises `Unusable` outside the range both protocols keep."""
    if not (np.abs(degrees) <= 99).all():
        raise Unusable("angle outside [-99, 99]")
    return dict(zip(POSE_LABELS, degrees, strict=True))


def fsanet_box(face: np.ndarray, margin: float, size: tuple[int, int]) -> np.ndarray:
    """FSA-Net's crop: `margin` times the face's size on each side, clipped to the image."""
    start, end = np.trunc(face).reshape(2, 2)
    growth = margin * (end - start)
    box = np.trunc([start - growth, end + growth]).clip(0, np.array(size) - 1)
    return checked_box(box.ravel())


def face_in(crop: np.ndarray, margin: float) -> np.ndarray:
    """The face around which FSA-Net made a crop that it did not clip, to within a pixel."""
    start, end = crop.reshape(2, 2)
    growth = margin * (end - start) / (1 + 2 * margin)
    return np.concatenate([start + growth, end - growth])


def hopenet_box(face: np.ndarray, k: float, top: float) -> np.ndarray:
    """HopeNet's crop, which may leave the image.

    The top edge moves by `top` times the height and the others by `0.6 * k`. The far edges
    move by a share of the size that the near ones have already enlarged.
    """
    start, end = face.reshape(2, 2)
    start = start - np.array([0.6 * k, top]) * (end - start)
    end = end + 0.6 * k * (end - start)
    return checked_box(np.trunc([start, end]).ravel())


def square_in(box: np.ndarray, place: float = 0.5, enlarged: float = 1.0) -> np.ndarray:
    """The square on a box's short side, which can be resized without distorting angles.

    `place` is from 0 to 1 along the long side. The square is then `enlarged` about its centre.
    """
    start, end = box.reshape(2, 2)
    short = (end - start).min()
    center, side = start + short / 2 + place * (end - start - short), np.rint(short * enlarged)
    corner = np.rint(center - side / 2)
    return checked_box(np.concatenate([corner, corner + side]))


def checked_box(box: np.ndarray) -> np.ndarray:
    """Returns a box as it is stored, or raises `Unusable` if it is empty or absurd."""
    if not ((box[2:] - box[:2] >= 1).all() and (np.abs(box) < 10_000).all()):
        raise Unusable("impossible box")
    return box.astype(np.float32)
