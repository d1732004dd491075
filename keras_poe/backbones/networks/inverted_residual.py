"""MobileNetV3-Small (Howard et al. 2019) and EfficientNet-B0 (Tan and Le 2019), as in timm."""

from collections.abc import Sequence
from typing import NamedTuple

import keras
from keras import layers

from keras_poe.backbones.networks.blocks import batch_norm, conv
from keras_poe.backbones.networks.inputs import Shapes, assemble
from keras_poe.tensors import Tensor


class Block(NamedTuple):
    size: int
    stride: int
    expanded: int
    squeezed: int  # 0 for no squeeze-and-excitation.
    filters: int
    activation: str


MOBILENET_V3_SMALL = (
    [Block(3, 2, 16, 8, 16, "relu")],
    [Block(3, 2, 72, 0, 24, "relu"), Block(3, 1, 88, 0, 24, "relu")],
    [Block(5, 2, 96, 24, 40, "hard_silu"), *2 * [Block(5, 1, 240, 64, 40, "hard_silu")]],
    [Block(5, 1, 120, 32, 48, "hard_silu"), Block(5, 1, 144, 40, 48, "hard_silu")],
    [Block(5, 2, 288, 72, 96, "hard_silu"), *2 * [Block(5, 1, 576, 144, 96, "hard_silu")]],
)
EFFICIENTNET_B0 = (
    [Block(3, 1, 32, 8, 16, "silu")],
    [Block(3, 2, 96, 4, 24, "silu"), Block(3, 1, 144, 6, 24, "silu")],
    [Block(5, 2, 144, 6, 40, "silu"), Block(5, 1, 240, 10, 40, "silu")],
    [Block(3, 2, 240, 10, 80, "silu"), *2 * [Block(3, 1, 480, 20, 80, "silu")]],
    [Block(5, 1, 480, 20, 112, "silu"), *2 * [Block(5, 1, 672, 28, 112, "silu")]],
    [Block(5, 2, 672, 28, 192, "silu"), *3 * [Block(5, 1, 1152, 48, 192, "silu")]],
    [Block(3, 1, 1152, 48, 320, "silu")],
)


def mobilenet_v3(shapes: Shapes) -> keras.Model:
    """MobileNetV3-Small, average-pooled to 576 features."""

    def network(image: Tensor) -> Tensor:
        x = batch_norm(conv(image, "conv_stem", 16, 3, 2), "bn1", "hard_silu")
        x = _stages(x, MOBILENET_V3_SMALL, ("relu", "hard_sigmoid"))[-1]
        x = batch_norm(conv(x, "blocks.5.0.conv", 576, 1), "blocks.5.0.bn1", "hard_silu")
        return layers.GlobalAveragePooling2D()(x)

    return assemble("mobilenet_v3", network, shapes)


def efficientnet_b0(shapes: Shapes) -> keras.Model:
    """EfficientNet-B0, average-pooled to 1,280 features."""

    def network(image: Tensor) -> Tensor:
        x = efficientnet_b0_stages(image)[-1]
        x = batch_norm(conv(x, "conv_head", 1280, 1), "bn2", "silu")
        return layers.GlobalAveragePooling2D()(x)

    return assemble("efficientnet_b0", network, shapes)


def efficientnet_b0_stages(image: Tensor) -> list[Tensor]:
    """The outputs of the seven stages, at strides 2, 4, 8, 16, 16, 32 and 32."""
    x = batch_norm(conv(image, "conv_stem", 32, 3, 2), "bn1", "silu")
    return _stages(x, EFFICIENTNET_B0, ("silu", "sigmoid"))


def _stages(x: Tensor, stages: Sequence[Sequence[Block]], gate: tuple[str, str]) -> list[Tensor]:
    outputs = []
    for stage, blocks in enumerate(stages):
        for index, block in enumerate(blocks):
            x = _block(x, f"blocks.{stage}.{index}", block, gate)
        outputs.append(x)
    return outputs


def _block(inputs: Tensor, name: str, block: Block, gate: tuple[str, str]) -> Tensor:
    x, norms = inputs, (f"{name}.bn{index}" for index in (1, 2, 3))
    expands = block.expanded != inputs.shape[-1]
    if expands:
        x = batch_norm(conv(x, f"{name}.conv_pw", block.expanded, 1), next(norms), block.activation)
    x = conv(x, f"{name}.conv_dw", None, block.size, block.stride)
    x = batch_norm(x, next(norms), block.activation)
    if block.squeezed:
        scale = layers.GlobalAveragePooling2D()(x)
        scale = layers.Dense(block.squeezed, gate[0], name=f"{name}.se.conv_reduce")(scale)
        scale = layers.Dense(block.expanded, gate[1], name=f"{name}.se.conv_expand")(scale)
        x = layers.Multiply()([x, layers.Reshape((1, 1, block.expanded))(scale)])
    x = conv(x, f"{name}.conv_pwl" if expands else f"{name}.conv_pw", block.filters, 1)
    x = batch_norm(x, next(norms))
    has_shortcut = block.stride == 1 and block.filters == inputs.shape[-1]
    return layers.Add()([inputs, x]) if has_shortcut else x
