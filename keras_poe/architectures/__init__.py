"""Backbones with random weights. Each maps a dict of raw inputs to one feature vector."""

from keras_poe.architectures.compact import eye_net, tiny
from keras_poe.architectures.inverted_residual import efficientnet_b0, mobilenet_v3
from keras_poe.architectures.resnet import resnet18, resnet50

__all__ = ["efficientnet_b0", "eye_net", "mobilenet_v3", "resnet18", "resnet50", "tiny"]
