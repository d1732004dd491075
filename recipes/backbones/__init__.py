"""Backbones by name, with their pretrained weights. Importing this does not load TensorFlow."""

from __future__ import annotations

import difflib
from typing import TYPE_CHECKING

from recipes.errors import UserError

if TYPE_CHECKING:
    import keras
    import numpy as np

_VGG16 = "timm/vgg16.tv_in1k"
_EFFICIENTNET = "timm/efficientnet_b0.ra_in1k"

# Each function of `keras_poe.architectures`, and the Hugging Face model with its weights.
CHECKPOINTS = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "mobilenet_v3": "timm/mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": _EFFICIENTNET,
    "eye_net": None,
    "tiny": None,
}
NAMES = tuple(CHECKPOINTS)


def build_backbone(
    name: str, shapes: dict[str, tuple[int, ...]], pretrained: bool = True
) -> keras.Model:
    """A functional model from a dict of inputs to one feature vector, `(batch, D)`.

    Args:
        name: One of `NAMES`.
        shapes: Each input's shape without the batch axis. Images are RGB in 0..255.
        pretrained: Whether to load ImageNet weights, where the backbone has them.
    """
    if name not in NAMES:
        nearest = difflib.get_close_matches(name, NAMES, n=1, cutoff=0)[0]
        raise UserError(f"Unknown backbone {name!r}. Did you mean {nearest!r}?")
    from keras_poe import architectures
    from keras_poe.architectures.inputs import InputShapeError
    from recipes.backbones import checkpoints

    try:
        model = getattr(architectures, name)(shapes)
    except InputShapeError as error:
        raise UserError(f"Backbone {name!r}: {error}") from error
    if pretrained and (repository := CHECKPOINTS[name]):
        checkpoints.load_into(model, repository)
    return model


def embedding_weights(name: str, pretrained: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The kernel and bias that the embedding's mean starts from: fc7 for `vgg16_fc6`."""
    if name != "vgg16_fc6" or not pretrained:
        return None
    from recipes.backbones import checkpoints

    return checkpoints.read_dense(_VGG16, "pre_logits.fc2")
