"""Random changes to training images, each image its own. The one file that imports KerasCV."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from keras_poe.config.experiment import AugmentConfig
from keras_poe.evaluation.gather import blurred
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor


def draw_blur(count: int, config: AugmentConfig, random: np.random.Generator) -> np.ndarray:
    """Each image's blur radius, as a share of its shorter side; 0 for most."""
    return random.uniform(0, config.blur, count) * (random.random(count) < config.blur_share)


def doubted(
    labels: np.ndarray, scale: Scale, doubt: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Labels with noise of `doubt` times the scale's range, back on the scale.

    On blurred images it teaches the model to be less sure, even where it could still guess well.
    """
    even = scale.even
    middle = labels if even is scale else even.value(scale.rank(labels))
    noisy = middle + random.normal(size=len(labels)) * doubt * (even.high - even.low)
    return np.where((doubt > 0) & ~np.isnan(labels), scale.value(even.rank(noisy)), labels)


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
    shift = round(config.shift * min(size))
    # Whole pixels move several times faster than single bytes do.
    margins = ((0, 0), (shift, shift), (shift, shift), (0, 0))
    padded = np.pad(images.view("V3"), margins, mode="edge").view("uint8")
    tops = random.integers(padded.shape[1] - height + 1, size=count)
    lefts = random.integers(padded.shape[2] - width + 1, size=count)
    result = np.empty((count, height, width, 3), "uint8")
    for index, (top, left) in enumerate(zip(tops, lefts, strict=True)):
        crop = padded[index, top : top + height, left : left + width]
        if mirrored[index]:
            for channel in range(3):  # NumPy is quick only along the last axis.
                result[index, :, :, channel] = crop[:, ::-1, channel]
        else:
            result[index] = crop
        if blur[index]:
            result[index] = blurred(result[index], blur[index] * min(size))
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
