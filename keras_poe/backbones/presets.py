"""Any KerasHub image backbone, from the Hugging Face Hub or a folder."""

import contextlib
import io
import json
from pathlib import Path

import keras
from keras import layers

from keras_poe.backbones.checkpoints import WEIGHTS_FILE, fetch
from keras_poe.backbones.networks.blocks import BATCH_NORM_MOMENTUM
from keras_poe.backbones.networks.inputs import InputShapeError, Shapes, assemble
from keras_poe.backbones.records import Weights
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
    """The preset in `folder`, with its own normalisation, averaged over positions."""

    def network(image: Tensor) -> Tensor:
        backbone, converter = _load(name, folder, pretrained)
        scale = 1.0 if converter.scale is None else converter.scale
        offset = 0.0 if converter.offset is None else converter.offset
        x = layers.Rescaling(scale, offset, dtype="float32")(image)
        try:
            x = backbone(x)
        except ValueError as error:
            raise InputShapeError(_size_problem(backbone, image)) from error
        if 0 in x.shape:
            raise InputShapeError(_size_problem(backbone, image))
        pooling = {3: layers.GlobalAveragePooling1D, 4: layers.GlobalAveragePooling2D}
        return pooling[x.ndim]()(x) if x.ndim > 2 else x

    return assemble("preset", network, shapes)


def _load(name: str, folder: Path, pretrained: bool) -> tuple[keras.Model, keras.Layer]:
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
    if converter is None or len(backbone.inputs) != 1 or len(backbone.outputs) != 1:
        raise UserError(
            f"Backbone {name!r} must take one image, give one output and state its normalisation. "
            "Choose an image classification preset."
        )
    for layer in all_layers(backbone):
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = BATCH_NORM_MOMENTUM
    # A plain model is saved layer by layer, and opens without KerasHub if its layers are stock.
    return keras.Model(backbone.inputs[0], backbone.outputs[0], name=backbone.name), converter


def _size_problem(backbone: keras.Model, image: Tensor) -> str:
    height, width = backbone.inputs[0].shape[1:3]
    remedy = f"an image size of {height}x{width}" if height and width else "a larger image size"
    return f"The network cannot take {image.shape[1]}x{image.shape[2]} pixels. Use {remedy}."
