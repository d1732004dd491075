"""Convolutions and batch norm with PyTorch's conventions, which the pretrained weights assume."""

from typing import Any

from keras import layers

from keras_poe.backbones.networks.fused_activation import FusedActivation
from keras_poe.backbones.networks.fused_batch_normalization import FusedBatchNormalization
from keras_poe.backbones.networks.small_maps import SmallMapConv2D, SmallMapDepthwiseConv2D
from keras_poe.tensors import Tensor

# Keras's 0.99 leaves the moving statistics stale after a short run.
BATCH_NORM_MOMENTUM = 0.9


def batch_norm(x: Tensor, name: str, activation: str | None = None) -> Tensor:
    x = FusedBatchNormalization(momentum=BATCH_NORM_MOMENTUM, epsilon=1e-5, name=name)(x)
    if activation is None:
        return x
    return (FusedActivation if activation in ("silu", "hard_silu") else layers.Activation)(
        activation
    )(x)


def conv(x: Tensor, name: str, filters: int | None, size: int, stride: int = 1) -> Tensor:
    """A convolution without bias, padded equally on all sides. Depthwise if `filters` is None."""
    padding = "same"
    # "same" pads one side more than the other when a stride does not land on the last pixel.
    if size > 1 and any((length - 1) % stride for length in x.shape[1:3]):
        x, padding = layers.ZeroPadding2D(size // 2)(x), "valid"
    options = {"strides": stride, "padding": padding, "use_bias": False, "name": name}
    if filters is None:
        return SmallMapDepthwiseConv2D(size, **options)(x)
    return SmallMapConv2D(filters, size, **options)(x)


def dense_block(x: Tensor, name: str, units: int) -> Tensor:
    """A dense layer, batch norm and ReLU."""
    return batch_norm(layers.Dense(units, use_bias=False, name=name)(x), f"{name}_bn", "relu")


def conv_relu(x: Tensor, name: str, filters: int, size: int, **options: Any) -> Tensor:
    """A convolution with bias and ReLU, initialised for networks that have no batch norm."""
    options = {"padding": "same", "kernel_initializer": "he_uniform", **options}
    return SmallMapConv2D(filters, size, activation="relu", name=name, **options)(x)


def dense_relu(x: Tensor, name: str, units: int) -> Tensor:
    return layers.Dense(units, "relu", kernel_initializer="he_uniform", name=name)(x)
