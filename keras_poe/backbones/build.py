"""A backbone by its name, with its pretrained weights."""

from pathlib import Path
from typing import Any

import keras

from keras_poe import architectures
from keras_poe.backbones import checkpoints, presets, records
from keras_poe.backbones.depths import set_depths
from keras_poe.backbones.networks.inputs import InputShapeError, Shapes, standardized
from keras_poe.errors import UserError


def build_backbone(
    name: str,
    shapes: Shapes,
    pretrained: bool = True,
    statistics: Any = None,
    frozen: float | None = None,
    depth_decay: float | None = None,
) -> keras.Model:
    """A functional model from a dict of inputs to one feature vector, `(batch, D)`.

    Args:
        name: A name in `RECORDS`, or a KerasHub preset: `hf://owner/model`, `timm/model` or a
            folder.
        shapes: Each input's shape without the batch axis. Images are RGB in 0..255, and
            `head_pose` is in degrees.
        pretrained: Whether to load ImageNet weights, where the backbone has them.
        statistics: By further input, its means and deviations, with which it is standardised.
        frozen: The share of its layers, from the lowest, to keep fixed.
        depth_decay: Its lowest layer's rate under `FusedOptimizer`, as a share of the highest's.
            By default both are the record's for pretrained weights, and else all train alike.

    Raises:
        UserError: If the name is unknown, the weights cannot be had, or the shapes do not suit.
    """
    record = records.find(name)
    try:
        if not record.network:
            folder = record.weights and presets.download(record.weights, pretrained)
            model = presets.build_preset(
                name, folder or Path(name).expanduser(), shapes, pretrained
            )
        else:
            model = getattr(architectures, record.network)(shapes)
    except InputShapeError as error:
        raise UserError(f"Backbone {name!r}: {error}") from error
    if pretrained and record.network and record.weights:
        checkpoints.load_into(model, record.weights, record.added)
    set_depths(model, *record.depths(pretrained, frozen, depth_decay))
    return standardized(model, statistics)
