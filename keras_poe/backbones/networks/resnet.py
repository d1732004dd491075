"""ResNet-18 and ResNet-50 (He et al. 2016), laid out as in torchvision and timm."""

from collections.abc import Callable, Sequence

import keras
from keras import layers

from keras_poe.backbones.networks.blocks import batch_norm, conv
from keras_poe.backbones.networks.empty_batches import GuardedMaxPooling2D
from keras_poe.backbones.networks.inputs import Shapes, assemble
from keras_poe.tensors import Tensor

Branch = Callable[[Tensor, str, int, int], Tensor]


def resnet18(shapes: Shapes) -> keras.Model:
    """ResNet-18, average-pooled to 512 features."""
    return assemble("resnet18", lambda image: _resnet(image, _basic, (2, 2, 2, 2)), shapes)


def resnet50(shapes: Shapes) -> keras.Model:
    """ResNet-50 as in HopeNet, striding in its 3x3 convolutions, pooled to 2,048 features."""
    return assemble("resnet50", lambda image: _resnet(image, _bottleneck, (3, 4, 6, 3)), shapes)


def _basic(x: Tensor, name: str, width: int, stride: int) -> Tensor:
    x = batch_norm(conv(x, f"{name}.conv1", width, 3, stride), f"{name}.bn1", "relu")
    return batch_norm(conv(x, f"{name}.conv2", width, 3), f"{name}.bn2")


def _bottleneck(x: Tensor, name: str, width: int, stride: int) -> Tensor:
    x = batch_norm(conv(x, f"{name}.conv1", width, 1), f"{name}.bn1", "relu")
    x = batch_norm(conv(x, f"{name}.conv2", width, 3, stride), f"{name}.bn2", "relu")
    return batch_norm(conv(x, f"{name}.conv3", 4 * width, 1), f"{name}.bn3")


def _resnet(image: Tensor, branch: Branch, depths: Sequence[int]) -> Tensor:
    x = batch_norm(conv(image, "conv1", 64, 7, 2), "bn1")
    # ReLU commutes with the maximum, zero padding included, and costs a quarter after it.
    x = GuardedMaxPooling2D(3, strides=2)(layers.ZeroPadding2D(1)(x))
    x = layers.Activation("relu")(x)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            name = f"layer{stage + 1}.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            residual = branch(x, name, 64 * 2**stage, stride)
            if x.shape != residual.shape:
                x = conv(x, f"{name}.downsample.0", residual.shape[-1], 1, stride)
                x = batch_norm(x, f"{name}.downsample.1")
            x = layers.Activation("relu")(layers.Add()([x, residual]))
    return layers.GlobalAveragePooling2D()(x)
