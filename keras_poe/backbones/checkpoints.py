"""Reads checkpoints into our networks. Those from timm name their layers as timm does."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
from safetensors import safe_open

from keras_poe.backbones import transformer_weights
from keras_poe.backbones.records import Weights
from keras_poe.errors import UserError

WEIGHTS_FILE = "model.safetensors"
_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def fetch(weights: Weights, filename: str) -> Path:
    """The local path of one file of a hub model. A cached file costs no request."""
    where: Any = {"repo_id": weights.repository, "filename": filename, "revision": weights.revision}
    try:
        cached = huggingface_hub.try_to_load_from_cache(**where)
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(**where))
    except Exception as error:
        raise UserError(
            f"Cannot download {filename} of {weights.repository} from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the connection, or train from "
            "random weights with model.pretrained=false."
        ) from error


def load_into(model: keras.Model, weights: Weights, added: Collection[str] = ()) -> None:
    """Sets the weights of every layer but the `added` ones from the checkpoint."""
    with safe_open(fetch(weights, WEIGHTS_FILE), framework="numpy") as checkpoint:
        for layer in model.layers:
            if isinstance(layer, keras.Model):
                load_into(layer, weights, added)
            elif layer.weights and layer.name not in added:
                values = _weights_of(layer, checkpoint.get_tensor, weights.layout)
                for weight in layer.weights:
                    weight.assign(values[weight.name].reshape(weight.shape))


def _weights_of(
    layer: keras.Layer, read: transformer_weights.Read, layout: str
) -> dict[str, np.ndarray]:
    if layout != "timm":
        return transformer_weights.weights_of(layer, read, layout)
    names = (weight.name for weight in layer.weights)
    return {name: _channels_last(read(f"{layer.name}.{_TORCH_NAMES[name]}")) for name in names}


def read_dense(weights: Weights, module: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of one of a checkpoint's fully connected layers."""
    with safe_open(fetch(weights, WEIGHTS_FILE), framework="numpy") as checkpoint:
        bias = checkpoint.get_tensor(f"{module}.bias")
        kernel = _channels_last(checkpoint.get_tensor(f"{module}.weight"))
    return kernel.reshape(-1, len(bias)), bias


def _channels_last(value: np.ndarray) -> np.ndarray:
    """`(out, in, height, width)` as `(height, width, in, out)`.

    Reshaping that gives a depthwise kernel, or the dense kernel for a flattened feature map.
    """
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
