"""Any KerasHub image backbone, from the Hugging Face Hub or a folder."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_poe.backbones.checkpoints import WEIGHTS_FILE, fetch
from keras_poe.backbones.networks.blocks import BATCH_NORM_MOMENTUM
from keras_poe.backbones.networks.inputs import InputShapeError, Shapes, assemble
from keras_poe.backbones.networks.transformer import check_patches
from keras_poe.backbones.networks.transformer_layers import TokenPooling
from keras_poe.backbones.records import IMAGENET, Weights
from keras_poe.backbones.transformer_weights import resampled
from keras_poe.errors import UserError
from keras_poe.tensors import Tensor, all_layers

CONFIG_FILE = "config.json"


def download(source: Weights, pretrained: bool) -> Path:
    """A folder with the files that KerasHub reads, so that it needs no network itself."""
    config = json.loads(fetch(source, CONFIG_FILE).read_text(encoding="utf-8"))
    if "registered_name" in config:
        weights, settings = "model.weights.h5", ["image_converter.json"]
    else:
        weights = WEIGHTS_FILE
        settings = ["preprocessor_config.json"] if "model_type" in config else []
    for filename in [weights, *settings] if pretrained else settings:
        fetch(source, filename)
    # Looked up again, as a download may have moved the cache on to a newer revision.
    return fetch(source, CONFIG_FILE).parent


def build_preset(name: str, folder: Path, shapes: Shapes, pretrained: bool) -> keras.Model:
    """The preset in `folder`, normalised its own way: any class token, and the mean position."""

    def network(image: Tensor) -> Tensor:
        encoder, scale, offset = _load(name, folder, pretrained)
        if patch := int(np.max(getattr(encoder, "patch_size", 0))):
            check_patches(image, patch)
            encoder = _for_size(encoder, image, patch)
        # A plain model is saved layer by layer, and opens without KerasHub if its layers are stock.
        backbone = keras.Model(encoder.inputs[0], encoder.outputs[0], name=encoder.name)
        x = layers.Rescaling(scale, offset, dtype="float32")(image)
        try:
            x = backbone(x)
        except ValueError as error:
            raise InputShapeError(_size_problem(backbone, image)) from error
        if 0 in x.shape:
            raise InputShapeError(_size_problem(backbone, image))
        if patch and x.ndim == 3:
            first_patch = x.shape[1] - (image.shape[1] // patch) * (image.shape[2] // patch)
            if first_patch > 0:
                return TokenPooling(first_patch)(x)
        pooling = {3: layers.GlobalAveragePooling1D, 4: layers.GlobalAveragePooling2D}
        return pooling[x.ndim]()(x) if x.ndim > 2 else x

    return assemble("preset", network, shapes)


def _load(name: str, folder: Path, pretrained: bool) -> tuple[keras.Model, Any, Any]:
    """The image encoder, and the scale and offset of its pixels."""
    import keras_hub  # It takes seconds to import.

    path = str(folder.resolve())
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # Some converters print every weight.
            converter = keras_hub.layers.ImageConverter.from_preset(path)
            backbone = keras_hub.models.Backbone.from_preset(
                path, load_weights=pretrained, dtype=keras.config.dtype_policy().name
            )
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Backbone {name!r}: KerasHub cannot load it as an image model ({cause}). Choose a "
            "preset that KerasHub supports, with its weights and its image converter."
        ) from error
    backbone = getattr(backbone, "vision_encoder", backbone)  # Of a model of images and text.
    if converter is None and type(backbone).__name__.startswith("DINO"):
        mean, deviation = np.array(IMAGENET)  # KerasHub does not read theirs from the hub.
        scale, offset = (1 / 255 / deviation).tolist(), (-mean / deviation).tolist()
        converter = keras_hub.layers.ImageConverter(scale=scale, offset=offset)
    if converter is None or len(backbone.inputs) != 1 or len(backbone.outputs) != 1:
        raise UserError(
            f"Backbone {name!r} must take one image, give one output and state its normalisation. "
            "Choose an image classification preset."
        )
    for layer in all_layers(backbone):
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = BATCH_NORM_MOMENTUM
    scale = 1.0 if converter.scale is None else converter.scale
    return backbone, scale, 0.0 if converter.offset is None else converter.offset


def _for_size(encoder: keras.Model, image: Tensor, patch: int) -> keras.Model:
    """A transformer for this image's size, with its position embeddings resampled."""
    if (shape := tuple(image.shape[1:])) == tuple(encoder.inputs[0].shape[1:]):
        return encoder
    try:
        resized = type(encoder).from_config(encoder.get_config() | {"image_shape": shape})
    except ValueError as error:  # Some take only squares.
        raise InputShapeError(str(error)) from error
    for weight, old in zip(resized.weights, encoder.weights, strict=True):
        value = old.numpy()
        if weight.shape == old.shape:
            weight.assign(value)
        elif "float" in weight.dtype:
            grid = shape[0] // patch, shape[1] // patch
            weight.assign(resampled(value.reshape(-1, value.shape[-1]), grid).reshape(weight.shape))
    return resized


def _size_problem(backbone: keras.Model, image: Tensor) -> str:
    height, width = backbone.inputs[0].shape[1:3]
    remedy = f"an image size of {height}x{width}" if height and width else "a larger image size"
    return f"The network cannot take {image.shape[1]}x{image.shape[2]} pixels. Use {remedy}."
