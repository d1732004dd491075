"""Random changes to training images, each image its own. The one file that imports KerasCV."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from keras_poe.config.experiment import AugmentConfig
from keras_poe.damage import blurred
from keras_poe.tensors import Tensor


def draw_blur(count: int, config: AugmentConfig, random: np.random.Generator) -> np.ndarray:
    """Each image's blur radius, as a share of its shorter side; 0 for most."""
    return random.uniform(0, config.blur, count) * (random.random(count) < config.blur_share)


def augment(
    images: np.ndarray,
    size: tuple[int, int],
    mirrored: np.ndarray,
    blur: np.ndarray,
    config: AugmentConfig,
    random: np.random.Generator,
) -> np.ndarray:
    """Crops `size` from stored images at random places, repeating their edges; mirrors; blurs."""
    count, (height, width) = len(images), size
    shift = min(round(config.shift * min(size)), min(size) - 1)
    rows, columns = images.shape[1:3]
    tops = random.integers(rows + 2 * shift - height + 1, size=count) - shift
    lefts = random.integers(columns + 2 * shift - width + 1, size=count) - shift
    result = np.empty((count, height, width, 3), "uint8")
    reverse = np.arange(3 * width).reshape(width, 3)[::-1].ravel()
    # Each step is one copy, in which NumPy lets other threads run.
    for index, (top, left) in enumerate(zip(tops.tolist(), lefts.tolist(), strict=True)):
        y, x = max(-top, 0), max(-left, 0)
        inner = images[index, top + y : top + height, left + x : left + width]
        image, bottom, right = result[index], y + inner.shape[0], x + inner.shape[1]
        image[y:bottom, x:right] = inner
        if x:
            image[y:bottom, :x] = inner[:, :1]
        if right < width:
            image[y:bottom, right:] = inner[:, -1:]
        if y:
            image[:y] = image[y]
        if bottom < height:
            image[bottom:] = image[bottom - 1]
        if mirrored[index]:
            image[:] = image.reshape(height, -1).take(reverse, 1, mode="wrap").reshape(image.shape)
        if blur[index]:
            image[:] = blurred(image, blur[index] * min(size))
    return result


def turned(images: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """Each image turned about its centre. The corners that this uncovers reflect its edges."""
    height, width = images.shape[1:3]
    margin = math.ceil((math.hypot(height, width) - min(height, width)) / 2) + 1
    box = (margin, margin, margin + width, margin + height)
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode="symmetric")
    pairs = zip(map(Image.fromarray, padded), degrees.tolist(), strict=True)
    return np.stack(
        [np.asarray(x.rotate(angle, Image.Resampling.BILINEAR).crop(box)) for x, angle in pairs]
    )


def resampling_layers(config: AugmentConfig, seed: int) -> list[Callable[[Tensor], Tensor]]:
    """The changes that compute new pixel values, as layers for `tf.data`."""
    if not (config.zoom or config.color):
        return []
    import keras_cv  # It takes seconds to import.

    seed += 1  # KerasCV takes a seed of 0 for none.
    layers, common = keras_cv.layers, {"dtype": "float32"}
    made = []
    if config.zoom:
        made.append(layers.RandomZoom(config.zoom, fill_mode="nearest", seed=seed, **common))
    if config.color:
        made.append(layers.RandomBrightness(config.color, (0, 255), seed=seed + 1, **common))
        made.append(layers.RandomContrast((0, 255), config.color, seed=seed + 2, **common))
    return made
