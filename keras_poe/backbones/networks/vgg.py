"""VGG-16 (Simonyan and Zisserman 2015), and the single-eye gaze network built on it."""

import keras
from keras import layers

from keras_poe.backbones.networks.blocks import conv_relu, dense_block, dense_relu
from keras_poe.backbones.networks.empty_batches import GuardedMaxPooling2D
from keras_poe.backbones.networks.grid_pooling import GridPooling
from keras_poe.backbones.networks.inputs import Shapes, assemble
from keras_poe.tensors import Tensor


def vgg16(shapes: Shapes) -> keras.Model:
    """VGG-16 up to fc7 and its ReLU: 4,096 features."""
    return assemble("vgg16", lambda image: dense_relu(_fc6(image), "pre_logits.fc2", 4096), shapes)


def vgg16_fc6(shapes: Shapes) -> keras.Model:
    """VGG-16 up to fc6, its ReLU and dropout, for an embedding whose mean is fc7."""
    return assemble("vgg16_fc6", _fc6, shapes)


def eye_vgg16(shapes: Shapes) -> keras.Model:
    """The gaze network of Guo et al. (2021): 256 features of one eye, then the head pose."""

    def network(image: Tensor) -> Tensor:
        x = layers.GlobalAveragePooling2D()(_convolutions(image))
        return dense_block(dense_block(x, "dense1", 512), "dense2", 256)

    return assemble("eye_vgg16", network, shapes)


def _convolutions(image: Tensor) -> Tensor:
    x, module = image, 0  # The checkpoint numbers ReLUs and pools as well.
    for filters, repeats in [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]:
        for _ in range(repeats):
            x = conv_relu(x, f"features.{module}", filters, 3)
            module += 2
        x = GuardedMaxPooling2D(2)(x)
        module += 1
    return x


def _fc6(image: Tensor) -> Tensor:
    """Any image size is pooled or stretched to the 7x7 map that fc6 reads, as in torchvision."""
    x = layers.Flatten()(GridPooling(7)(_convolutions(image)))
    return layers.Dropout(0.5)(dense_relu(x, "pre_logits.fc1", 4096))
