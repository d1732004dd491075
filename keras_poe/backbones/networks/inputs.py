"""Named inputs, their normalisation, and the model around an image network."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_poe.backbones.networks.row_rescaling import RowRescaling
from keras_poe.backbones.records import RECORDS, Normalization
from keras_poe.tensors import Tensor

Shapes = Mapping[str, tuple[int, ...]]
Network = Callable[[Tensor], Tensor]

# Inputs whose unit is known, and the factor that brings each near unit scale.
KNOWN_UNITS = {"head_pose": math.pi / 180}


class InputShapeError(ValueError):
    """The inputs do not suit the architecture."""


def make_inputs(shapes: Shapes, min_size: int = 1) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The image inputs and the vector inputs, each sorted by name."""
    images: dict[str, Tensor] = {}
    vectors: dict[str, Tensor] = {}
    for name, shape in sorted(shapes.items()):
        is_image = len(shape) == 3 and shape[-1] == 3
        if not (is_image or len(shape) == 1) or not all(size and size > 0 for size in shape):
            raise InputShapeError(
                f"`{name}` must be an RGB image, (height, width, 3), or a vector, (length,). "
                f"Received: shape={shape}"
            )
        if is_image and min(shape[:2]) < min_size:
            raise InputShapeError(
                f"`{name}` is {shape[0]}x{shape[1]} pixels, too small for this network. "
                f"Use an image size of at least {min_size}x{min_size}."
            )
        (images if is_image else vectors)[name] = keras.Input(shape, dtype="float32", name=name)
    if not images:
        raise InputShapeError(f"At least one input must be an image. Received: shapes={shapes}")
    return images, vectors


def normalize(image: Tensor, normalization: Normalization) -> Tensor:
    """Standardises RGB pixels in 0..255."""
    scale = [1 / (255 * std) for std in normalization[1]]
    offset = [-mean / std for mean, std in zip(*normalization, strict=True)]
    if len(scale) == 1:  # Several times faster than a scale for each channel.
        return layers.Rescaling(scale[0], offset[0], dtype="float32")(image)
    return RowRescaling(scale, offset, dtype="float32")(image)


def standardized(backbone: keras.Model, statistics: Mapping[str, Sequence[Any]]) -> keras.Model:
    """`backbone` behind a standardisation of its vectors, given their means and deviations.

    A number with a deviation of 0 never varied in training, so it is made to have no effect.
    """
    if not statistics:
        return backbone
    inputs = {key: keras.Input(x.shape[1:], name=key) for key, x in backbone.input.items()}
    scaled = dict(inputs)
    for key, (mean, std) in statistics.items():
        scale = np.divide(1, std, out=np.zeros(len(std)), where=np.greater(std, 0))
        if key in KNOWN_UNITS:  # The network scales it itself.
            mean, scale = np.zeros(len(std)), np.sign(scale)
        centered = layers.Rescaling(1.0, np.negative(mean).tolist(), dtype="float32")(inputs[key])
        scaled[key] = layers.Rescaling(scale.tolist(), dtype="float32")(centered)
        if not scale.any():  # TFLite's converter would drop the batch axis of a product with 0.
            scaled[key] = layers.ReLU(max_value=0.0, dtype="float32")(inputs[key])
    return keras.Model(inputs, backbone(scaled), name=f"standardized_{backbone.name}")


def join(features: Sequence[Tensor]) -> Tensor:
    return layers.Concatenate()(list(features)) if len(features) > 1 else features[0]


def append(feature: Tensor, vectors: Sequence[Tensor]) -> Tensor:
    return join([feature, *vectors])


def assemble(
    name: str,
    network: Network,
    shapes: Shapes,
    combine: Callable[[Tensor, Sequence[Tensor]], Tensor] = append,
) -> keras.Model:
    """A functional model from a dict of inputs to one feature vector.

    Args:
        name: The name of the model, and of its record. A preset normalises its own pixels.
        network: From normalised pixels to a feature vector. Each image gets its own copy.
        shapes: Each input's shape, without the batch axis.
        combine: From the images' feature and the vector inputs to the output. `head_pose`
            is turned from degrees to radians first; other vectors arrive unchanged.
    """
    record = RECORDS.get(name)
    images, vectors = make_inputs(shapes, record.min_size if record else 1)

    def plain(image: Tensor) -> Tensor:
        return network(normalize(image, record.normalization) if record else image)

    def nested(key: str, image: Tensor) -> Tensor:
        # A model per image lets the copies keep the layer names that checkpoints are read by.
        pixels = keras.Input(image.shape[1:])
        return keras.Model(pixels, plain(pixels), name=f"{key}_network")(image)

    features = [nested(key, x) if len(images) > 1 else plain(x) for key, x in images.items()]
    scaled = [
        layers.Rescaling(KNOWN_UNITS[key], dtype="float32")(x) if key in KNOWN_UNITS else x
        for key, x in vectors.items()
    ]
    return keras.Model(images | vectors, combine(join(features), scaled), name=name)
