"""The damage whose effect on the embedding its variance learns. Pixels may be in any range."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage


def is_image(shape: Sequence[Any]) -> bool:
    """Whether a batch of this shape holds pictures, with their channels last."""
    return len(shape) == 4 and shape[3] is not None and shape[3] <= 4


def blurred(image: np.ndarray, radius: float) -> np.ndarray:
    """One image under a Gaussian blur whose deviation is `radius` pixels."""
    soft = ndimage.gaussian_filter(image.astype("float32"), (radius, radius, 0), mode="nearest")
    return soft if image.dtype.kind == "f" else np.rint(soft).astype(image.dtype)


def damaged(batch: np.ndarray, kind: int, random: np.random.Generator) -> np.ndarray:
    """Each example under one of the `KINDS`, at a strength of its own. Vectors only get noise."""
    values, strengths = batch.astype("float32"), random.random(len(batch))
    if is_image(batch.shape):
        pairs = zip(values, strengths, strict=True)
        values = np.stack([KINDS[kind](image, strength, random) for image, strength in pairs])
    else:
        noise = random.normal(size=values.shape) * values.std(axis=0)
        values = values + (noise.T * strengths).T
    values = values.clip(batch.min(), batch.max())
    return (values if batch.dtype.kind == "f" else np.rint(values)).astype(batch.dtype)


def _blur(image: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    return blurred(image, 0.08 * strength * min(image.shape[:2]))


def _fade(image: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    return image + 0.95 * strength * (image.mean() - image)


def _noise(image: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    return image + 0.25 * strength * np.ptp(image) * random.standard_normal(image.shape, "float32")


def _patch(image: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """A part of the picture, or else one colour, pasted somewhere else."""
    height, width = (max(1, round(0.8 * strength * side)) for side in image.shape[:2])

    def place() -> tuple[slice, slice]:
        top, left = random.integers([image.shape[0] - height + 1, image.shape[1] - width + 1])
        return slice(top, top + height), slice(left, left + width)

    result, color = image.copy(), random.uniform(image.min(), image.max(), image.shape[2])
    result[place()] = image[place()][::-1] if random.random() < 0.5 else color
    return result


KINDS: Sequence[Callable[..., np.ndarray]] = (_blur, _fade, _noise, _patch)
