"""Backbones with random weights. Each maps a dict of raw inputs to one feature vector."""

from keras_poe.architectures.compact import eye_net, tiny
from keras_poe.architectures.resnet import resnet18, resnet50

__all__ = ["eye_net", "resnet18", "resnet50", "tiny"]
