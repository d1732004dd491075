"""Reads timm checkpoints into layers that bear the names of timm's modules."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import huggingface_hub
import keras
import numpy as np
from safetensors import safe_open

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
            elif layer.name not in added:
                for weight in layer.weights:
                    value = checkpoint.get_tensor(f"{layer.name}.{_TORCH_NAMES[weight.name]}")
                    weight.assign(_channels_last(value).reshape(weight.shape))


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
