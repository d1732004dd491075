"""Backbones by name, with their pretrained weights. Importing this does not load TensorFlow."""

from __future__ import annotations

import difflib
from pathlib import Path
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
    "efficientnet_b0_capsules": _EFFICIENTNET,
    "vgg16": _VGG16,
    "vgg16_fc6": _VGG16,
    "eye_vgg16": _VGG16,
    "fsanet": None,
    "itracker": None,
    "eye_net": None,
    "tiny": None,
}
NAMES = tuple(CHECKPOINTS)
# These give KerasHub's features and train faster, so they also answer to their hub names.
_BY_REPOSITORY = {
    CHECKPOINTS[name]: name for name in ("resnet18", "resnet50", "mobilenet_v3", "efficientnet_b0")
}


def build_backbone(
    name: str, shapes: dict[str, tuple[int, ...]], pretrained: bool = True
) -> keras.Model:
    """A functional model from a dict of inputs to one feature vector, `(batch, D)`.

    Args:
        name: One of `NAMES`, or a KerasHub preset: `hf://owner/model`, `timm/model` or a folder.
        shapes: Each input's shape without the batch axis. Images are RGB in 0..255, and
            `head_pose` is in degrees.
        pretrained: Whether to load ImageNet weights, where the backbone has them.

    Raises:
        UserError: If the name is unknown, the weights cannot be had, or the shapes do not suit.
    """
    from keras_poe.architectures.inputs import InputShapeError

    try:
        return _build(name, shapes, pretrained)
    except InputShapeError as error:
        raise UserError(f"Backbone {name!r}: {error}") from error


def _build(name: str, shapes: dict[str, tuple[int, ...]], pretrained: bool) -> keras.Model:
    from keras_poe import architectures
    from recipes.backbones import checkpoints

    repository, folder = name.removeprefix("hf://"), Path(name).expanduser()
    is_folder = bool(name) and name not in NAMES and folder.is_dir()
    if not is_folder and (known := _BY_REPOSITORY.get(repository, name)) in NAMES:
        model = getattr(architectures, known)(shapes)
        if pretrained and (checkpoint := CHECKPOINTS[known]):
            checkpoints.load_into(model, checkpoint)
        return model
    if not (is_folder or name.startswith(("hf://", "timm/"))):
        nearest = difflib.get_close_matches(name.lower(), NAMES, n=1, cutoff=0)[0]
        raise UserError(
            f"Unknown backbone {name!r}. Did you mean {nearest!r}? Choose one of "
            f"{', '.join(NAMES)}; or give hf://owner/model, timm/model or a preset's folder."
        )
    from recipes.backbones import presets

    folder = folder if is_folder else presets.download(repository, pretrained)
    return presets.build_preset(name, folder, shapes, pretrained)


def learning_rate(name: str) -> float:
    """A peak rate for Adam or Muon that suits the backbone.

    Their steps ignore the size of the weights. ResNet-18's here are about 0.25, ten times those
    of VGG-16, which also has no batch norm to absorb a large step.
    """
    known = _BY_REPOSITORY.get(name.removeprefix("hf://"), name)
    if "vgg" in known or known == "itracker":
        return 2e-4
    if known.startswith(("mobilenet_v3", "efficientnet_b0")):
        return 1e-3
    return 3e-3 if known in NAMES else 5e-4


def embedding_weights(name: str, pretrained: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """The kernel and bias that the embedding's mean starts from: fc7 for `vgg16_fc6`."""
    if name != "vgg16_fc6" or not pretrained:
        return None
    from keras_poe.architectures.vgg import FC7
    from recipes.backbones import checkpoints

    return checkpoints.read_dense(_VGG16, FC7)
