"""Images as a cheap camera would have taken them, and a shaky detector cut them out."""

import numpy as np
from PIL import Image

from keras_poe.runtime.equalizing import equalized
from keras_poe.runtime.preprocessing import Preprocessing

# At a strength of 1: deviations, or the ends of even ranges.
_SHIFT = 0.05  # Of the shorter side.
_ZOOM = 0.08
_STRETCH = 0.02
_TURN = np.radians(2.5)
_MAX_COARSENING = 4.0
_GAMMA = 0.3
_SHADING = 0.35  # From the middle to an edge, in the logarithm of the brightness.
_MAX_NOISE = 0.03  # Of white.


def imitated(
    images: np.ndarray, strength: float, preprocessing: Preprocessing, random: np.random.Generator
) -> np.ndarray:
    """Each of a batch's `uint8` images misplaced, coarsened, unevenly lit and noisy.

    Images that the preprocessing equalises are equalised again, as a camera's would be.
    """
    pixels = _recut(images[..., 0] if preprocessing.equalize else images, strength, random)
    pixels = _exposed(pixels.reshape(*images.shape[:3], -1), strength, random)
    return equalized(pixels[..., 0])[..., None].repeat(3, -1) if preprocessing.equalize else pixels


def _recut(images: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """Shifts, zooms and turns each image, repeating its edges, and lowers its resolution."""
    count, height, width = images.shape[:3]
    margin, size = max(height, width) // 3, np.array([width, height])
    padding = [(0, 0), (margin, margin), (margin, margin), (0, 0)][: images.ndim]
    turn = random.normal(0, _TURN * strength, count)
    scale = np.exp(strength * random.normal(0, _ZOOM, (count, 1, 1)))
    scale = scale * np.exp(strength * random.normal(0, _STRETCH, (count, 1, 2)))
    linear = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear = linear.transpose(2, 0, 1) * scale
    shift = random.normal(0, _SHIFT * strength * size.min(), (count, 2))
    offset = margin + size / 2 + shift - linear @ (size / 2)
    maps = np.concatenate([linear, offset[..., None]], axis=2).reshape(count, 6).tolist()
    # A quarter keep their resolution.
    coarsening = _MAX_COARSENING ** (strength * random.uniform(-1 / 3, 1, (count, 1)).clip(0))
    coarse = np.ceil(size / coarsening).astype(int).tolist()
    result, smooth = np.empty_like(images), Image.Resampling.BILINEAR
    for index, pixels in enumerate(np.pad(images, padding, mode="edge")):
        image = Image.fromarray(pixels)
        image = image.transform((width, height), Image.Transform.AFFINE, maps[index], smooth)
        result[index] = image.resize(coarse[index], smooth).resize((width, height), smooth)
    return result


def _exposed(images: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """Gives each image of `(count, height, width, channels)` its own gamma, shading and noise."""
    count, height, width, _ = images.shape

    def each(deviation: float) -> np.ndarray:
        return random.normal(0, deviation * strength, (count, 1, 1, 1)).astype("float32")

    down = np.linspace(-1, 1, height, dtype="float32")[:, None, None]
    across = np.linspace(-1, 1, width, dtype="float32")[:, None]
    shade = np.exp(each(_SHADING) * across + each(_SHADING) * (across**2 - 0.5))
    light = ((images + np.float32(8)) / 263) ** np.exp(each(_GAMMA))
    light *= shade * np.exp(each(_SHADING / 2) * down)
    light /= np.maximum(light.max(axis=(1, 2, 3), keepdims=True), 1)  # Automatic exposure.
    noise = random.uniform(0, _MAX_NOISE * strength, (count, 1, 1, 1)).astype("float32")
    light += noise * random.standard_normal(light.shape, dtype="float32")
    return (255 * light.clip(0, 1) + 0.5).astype("uint8")
