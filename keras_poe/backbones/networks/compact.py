"""Small networks that are trained from scratch."""

from collections.abc import Sequence

import keras
from keras import layers

from keras_poe.backbones.networks.blocks import batch_norm, dense_block
from keras_poe.backbones.networks.grid_pooling import GridPooling
from keras_poe.backbones.networks.inputs import Shapes, assemble, join
from keras_poe.backbones.networks.small_maps import SmallMapConv2D
from keras_poe.tensors import Tensor

GRID = 4
FEATURES = 64


def eye_net(shapes: Shapes) -> keras.Model:
    """The device network: 64 features from an eye patch and head pose, or from a small face.

    The last map is flattened, since gaze lies in where the iris is. Images larger than 64x64
    get further strided convolutions, so that the dense layer does not grow.
    """

    def network(image: Tensor) -> Tensor:
        x = _convolutions(image, "conv", [(16, 2), (32, 2), (32, 1), (48, 2), (32, 1)])
        x = _convolutions(x, "reduce", [(32, 2)])
        while x.shape[1] * x.shape[2] > GRID**2:
            x = _convolutions(x, f"reduce_{x.shape[1]}x{x.shape[2]}_", [(32, 2)])
        return layers.Flatten()(x)

    def combine(feature: Tensor, vectors: Sequence[Tensor]) -> Tensor:
        hidden = [dense_block(join(vectors), "vector_hidden", 32)] if vectors else []
        return dense_block(join([feature, *hidden]), "feature", FEATURES)

    return assemble("eye_net", network, shapes, combine=combine)


def tiny(shapes: Shapes) -> keras.Model:
    """Three convolutions pooled to a coarse grid, then 64 features. For tests and quick trials."""

    def network(image: Tensor) -> Tensor:
        x = _convolutions(image, "conv", [(16, 2), (32, 2), (32, 2)])
        x = GridPooling(GRID)(x)
        return dense_block(layers.Flatten()(x), "feature", FEATURES)

    return assemble("tiny", network, shapes)


def _convolutions(x: Tensor, prefix: str, plan: Sequence[tuple[int, int]]) -> Tensor:
    """A 3x3 convolution, batch norm and ReLU for each `(filters, stride)`."""
    for index, (filters, stride) in enumerate(plan, start=1):
        name = f"{prefix}{index}"
        x = SmallMapConv2D(filters, 3, stride, padding="same", use_bias=False, name=name)(x)
        x = batch_norm(x, f"{name}_bn", "relu")
    return x
