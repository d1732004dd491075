"""Backbones with random weights. Each maps a dict of raw inputs to one feature vector."""

from keras_poe.backbones.networks.compact import eye_net, tiny
from keras_poe.backbones.networks.face_and_eyes import itracker
from keras_poe.backbones.networks.inverted_residual import efficientnet_b0, mobilenet_v3
from keras_poe.backbones.networks.mobilenet_v4 import mobilenet_v4
from keras_poe.backbones.networks.resnet import resnet18, resnet50
from keras_poe.backbones.networks.structure_aggregation import efficientnet_b0_capsules, fsanet
from keras_poe.backbones.networks.transformer import (
    dinov2_base,
    dinov2_small,
    siglip_base,
    vit_base,
)
from keras_poe.backbones.networks.vgg import eye_vgg16, vgg16, vgg16_fc6

__all__ = [
    "dinov2_base",
    "dinov2_small",
    "efficientnet_b0",
    "efficientnet_b0_capsules",
    "eye_net",
    "eye_vgg16",
    "fsanet",
    "itracker",
    "mobilenet_v3",
    "mobilenet_v4",
    "resnet18",
    "resnet50",
    "siglip_base",
    "tiny",
    "vgg16",
    "vgg16_fc6",
    "vit_base",
]
