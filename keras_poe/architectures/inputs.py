"""Named inputs, their normalisation, and the model around an image network."""

import math
from collections.abc import Callable, Mapping, Sequence

import keras
from keras import layers

from keras_poe.architectures.row_rescaling import RowRescaling
from keras_poe.tensors import Tensor

Shapes = Mapping[str, tuple[int, ...]]
Network = Callable[[Tensor], Tensor]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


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


def normalize(
    image: Tensor, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Tensor:
    """Standardises RGB pixels in 0..255, given statistics of pixels in 0..1."""
    scale = [1 / (255 * s) for s in std]
    offset = [-m / s for m, s in zip(mean, std, strict=True)]
    return RowRescaling(scale, offset, dtype="float32")(image)


def join(features: Sequence[Tensor]) -> Tensor:
    return layers.Concatenate()(list(features)) if len(features) > 1 else features[0]


def append(feature: Tensor, vectors: Sequence[Tensor]) -> Tensor:
    return join([feature, *vectors])


def assemble(
    name: str,
    network: Network,
    shapes: Shapes,
    min_size: int = 1,
    combine: Callable[[Tensor, Sequence[Tensor]], Tensor] = append,
) -> keras.Model:
    """A functional model from a dict of inputs to one feature vector.

    Args:
        name: The model's name.
        network: From raw pixels to a feature vector. Each image gets its own copy.
        shapes: Each input's shape, without the batch axis.
        min_size: The shortest image side that `network` accepts.
        combine: From the images' feature and the vector inputs to the output. `head_pose`
            is turned from degrees to radians first; other vectors arrive unchanged.
    """
    images, vectors = make_inputs(shapes, min_size)

    def nested(key: str, image: Tensor) -> Tensor:
        # A model per image lets the copies keep the layer names that checkpoints are read by.
        pixels = keras.Input(image.shape[1:])
        return keras.Model(pixels, network(pixels), name=f"{key}_network")(image)

    features = [nested(key, x) if len(images) > 1 else network(x) for key, x in images.items()]
    scaled = [
        layers.Rescaling(math.pi / 180, dtype="float32")(x) if key == "head_pose" else x
        for key, x in vectors.items()
    ]
    return keras.Model(images | vectors, combine(join(features), scaled), name=name)
