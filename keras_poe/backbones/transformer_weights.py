"""Reads the vision transformers of Hugging Face's `transformers` into our layers."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

Read = Callable[[str], np.ndarray]

# For each layout: the start of every name, and the module of each of a block's parts.
LAYOUTS = {
    "dinov2": ("", {"up": "mlp.fc1", "down": "mlp.fc2", "1": "norm1", "2": "norm2"}),
    "vit": (
        "vit.",
        {
            "up": "intermediate.dense",
            "down": "output.dense",
            "1": "layernorm_before",
            "2": "layernorm_after",
        },
    ),
}


def weights_of(layer: keras.Layer, read: Read, layout: str) -> dict[str, np.ndarray]:
    """By name, the weights of a layer of `networks.transformer`."""
    prefix, modules = LAYOUTS[layout]
    if layer.name == "norm":
        return {"gamma": read(f"{prefix}layernorm.weight"), "beta": read(f"{prefix}layernorm.bias")}
    if layer.name == "tokens":
        return _tokens(layer, lambda name: read(f"{prefix}embeddings.{name}"))
    index = layer.name.removeprefix("block")

    def own(name: str) -> np.ndarray:
        return read(f"{prefix}encoder.layer.{index}.{name}")

    parts = {"qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")]}
    parts |= {"out": ["attention.output.dense"], "up": [modules["up"]], "down": [modules["down"]]}
    found = {}
    for name, sources in parts.items():
        found[name] = np.concatenate([own(f"{source}.weight") for source in sources]).T
        found[f"{name}_bias"] = np.concatenate([own(f"{source}.bias") for source in sources])
    for number in "12":
        found[f"gamma{number}"] = own(f"{modules[number]}.weight")
        found[f"beta{number}"] = own(f"{modules[number]}.bias")
        if layer.layer_scale:
            found[f"scale{number}"] = own(f"layer_scale{number}.lambda1")
    return found


def _tokens(layer: Any, read: Read) -> dict[str, np.ndarray]:
    stored = read("position_embeddings")[0]
    side = round((len(stored) - 1) ** 0.5)
    rows, columns = (bicubic(side, count) for count in layer.grid)
    grid = np.einsum(
        "ia,jb,abw->ijw", rows, columns, stored[1:].reshape(side, side, -1), optimize=True
    )
    patches = grid.reshape(-1, layer.width) + read("patch_embeddings.projection.bias")
    kernel = read("patch_embeddings.projection.weight").transpose(2, 3, 1, 0)
    first = stored[:1] + read("cls_token")[0]
    return {"kernel": kernel.reshape(-1, layer.width), "positions": np.vstack([first, patches])}


def bicubic(before: int, after: int) -> np.ndarray:
    """The matrix of PyTorch's bicubic resampling, with which the checkpoints were trained."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((after, before))
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1)), weights)
    return matrix
