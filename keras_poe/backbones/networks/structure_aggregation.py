"""FSA-Net with 1x1 scoring (Yang et al. 2019), and its capsule feature on EfficientNet-B0."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from keras_poe.backbones.networks.blocks import batch_norm, conv
from keras_poe.backbones.networks.capsules import Capsules
from keras_poe.backbones.networks.empty_batches import GuardedAveragePooling2D, GuardedMaxPooling2D
from keras_poe.backbones.networks.grid_pooling import GridPooling
from keras_poe.backbones.networks.inputs import Shapes, assemble
from keras_poe.backbones.networks.inverted_residual import efficientnet_b0_stages
from keras_poe.backbones.networks.small_maps import SmallMapConv2D
from keras_poe.tensors import Tensor

GRID = 8
CHANNELS = 64
GROUPS = 7  # The paper's n'.
RANK = 5  # The paper's m.


def fsanet(shapes: Shapes) -> keras.Model:
    """FSA-Net up to its 48 capsule values. Made for 64x64; other sizes are pooled to its grid."""

    def network(image: Tensor) -> Tensor:
        streams = _stream(image, "relu"), _stream(image, "tanh")
        return _capsule_feature([layers.Multiply()(list(t)) for t in zip(*streams, strict=True)])

    return assemble("fsanet", network, shapes)


def efficientnet_b0_capsules(shapes: Shapes) -> keras.Model:
    """FSA-Net's 48 capsule values from EfficientNet-B0's last maps at strides 32, 16 and 8."""

    def network(image: Tensor) -> Tensor:
        stages = efficientnet_b0_stages(image)
        return _capsule_feature(
            [_pointwise(stages[i], f"tap{i}", CHANNELS, "tanh") for i in (6, 4, 2)]
        )

    return assemble("efficientnet_b0_capsules", network, shapes)


def _pointwise(x: Tensor, name: str, filters: int, activation: str | None = None) -> Tensor:
    return SmallMapConv2D(filters, 1, activation=activation, name=name)(x)


def _stream(x: Tensor, activation: str) -> list[Tensor]:
    """One stream's three taps, deepest first."""
    taps = []
    for stage, widths in enumerate([(16,), (32, 32), (64, 64), (128, 128)]):
        for index, width in enumerate(widths):
            name = f"{activation}{stage}.{index}"
            x = _pointwise(conv(x, f"{name}.depthwise", None, 3), f"{name}.pointwise", width)
            x = batch_norm(x, f"{name}.bn", activation)
        if stage < 3:
            x = GuardedAveragePooling2D(2)(x) if activation == "relu" else GuardedMaxPooling2D(2)(x)
        if stage > 0:
            taps.append(_pointwise(x, f"{activation}{stage}.tap", CHANNELS, activation))
    return taps[::-1]


def _capsule_feature(maps: Sequence[Tensor]) -> Tensor:
    """Scores each map's pixels, groups all pixels by those scores, and routes the groups."""
    cells = len(maps) * GRID**2
    # Float32 from here on: sums over all pixels, and their squares, can overflow float16.
    exact: dict[str, Any] = {"dtype": "float32"}
    pixels = [layers.Reshape((GRID**2, CHANNELS), **exact)(GridPooling(GRID)(x)) for x in maps]
    score = layers.Dense(1, "sigmoid", name="score", **exact)
    scores = [layers.Flatten(**exact)(score(x)) for x in pixels]

    mix = layers.Dense(GROUPS * RANK, "sigmoid", name="mix", **exact)
    mixture = layers.Reshape((GROUPS, RANK), **exact)(mix(ops.concatenate(scores, axis=1)))
    select = layers.Dense(RANK * cells, "sigmoid", name="select", **exact)
    selections = [layers.Reshape((RANK, cells), **exact)(select(x)) for x in scores]
    weights = ops.concatenate([ops.matmul(mixture, x) for x in selections], axis=1)
    weights = weights / (ops.sum(weights, axis=-1, keepdims=True) + 1e-8)

    groups = ops.matmul(weights, ops.concatenate(pixels, axis=1))
    return layers.Flatten(**exact)(Capsules(3, 16, name="capsules", **exact)(groups))
