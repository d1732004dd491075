"""Reads timm checkpoints into layers that bear the names of timm's modules."""

import keras
import numpy as np
from safetensors import safe_open

from keras_poe.architectures.blocks import FRESH
from recipes.backbones.hub import fetch

WEIGHTS_FILE = "model.safetensors"
_TORCH_NAMES = {
    "kernel": "weight",
    "bias": "bias",
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def load_into(model: keras.Model, repository: str) -> None:
    """Sets every layer's weights from the checkpoint, except those named as fresh."""
    with safe_open(fetch(repository, WEIGHTS_FILE), framework="numpy") as checkpoint:
        for layer in model.layers:
            if isinstance(layer, keras.Model):
                load_into(layer, repository)
            elif not layer.name.startswith(FRESH):
                for weight in layer.weights:
                    value = checkpoint.get_tensor(f"{layer.name}.{_TORCH_NAMES[weight.name]}")
                    weight.assign(_channels_last(value).reshape(weight.shape))


def read_dense(repository: str, module: str) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias of one of a checkpoint's fully connected layers."""
    with safe_open(fetch(repository, WEIGHTS_FILE), framework="numpy") as checkpoint:
        bias = checkpoint.get_tensor(f"{module}.bias")
        kernel = _channels_last(checkpoint.get_tensor(f"{module}.weight"))
    return kernel.reshape(-1, len(bias)), bias


def _channels_last(value: np.ndarray) -> np.ndarray:
    """`(out, in, height, width)` as `(height, width, in, out)`.

    Reshaping that gives a depthwise kernel, or the dense kernel for a flattened feature map.
    """
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value
