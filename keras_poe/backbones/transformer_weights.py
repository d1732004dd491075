"""Reads the vision transformers of Hugging Face's `transformers` into our layers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

Read = Callable[[str], np.ndarray]


class Layout(NamedTuple):
    """A checkpoint's names: the start of all, a block's, the last norm's, and a block's parts'."""

    prefix: str
    block: str
    norm: str
    parts: dict[str, list[str]]


_ATTENTION = {
    "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "out": ["attention.output.dense"],
}
_MLP = {"up": ["mlp.fc1"], "down": ["mlp.fc2"]}
LAYOUTS = {
    "dinov2": Layout(
        "", "encoder.layer", "layernorm", _ATTENTION | _MLP | {"1": ["norm1"], "2": ["norm2"]}
    ),
    "vit": Layout(
        "vit.",
        "encoder.layer",
        "layernorm",
        _ATTENTION
        | {"up": ["intermediate.dense"], "down": ["output.dense"]}
        | {"1": ["layernorm_before"], "2": ["layernorm_after"]},
    ),
    "siglip": Layout(
        "vision_model.",
        "encoder.layers",
        "post_layernorm",
        _MLP
        | {"qkv": [f"self_attn.{part}_proj" for part in "qkv"], "out": ["self_attn.out_proj"]}
        | {"1": ["layer_norm1"], "2": ["layer_norm2"]},
    ),
}


def weights_of(layer: keras.Layer, read: Read, layout: str) -> dict[str, np.ndarray]:
    """By name, the weights of a layer of `networks.transformer`."""
    prefix, block, norm, parts = LAYOUTS[layout]
    if layer.name == "norm":
        return {"gamma": read(f"{prefix}{norm}.weight"), "beta": read(f"{prefix}{norm}.bias")}
    if layer.name == "tokens":
        return _tokens(layer, lambda name: read(f"{prefix}embeddings.{name}"))
    start, found = f"{prefix}{block}.{layer.name.removeprefix('block')}", {}
    for part, modules in parts.items():
        names = (f"gamma{part}", f"beta{part}") if part.isdecimal() else (part, f"{part}_bias")
        for name, kind in zip(names, ("weight", "bias"), strict=True):
            found[name] = np.concatenate([read(f"{start}.{x}.{kind}") for x in modules]).T
    for number in "12" if layer.layer_scale else "":
        found[f"scale{number}"] = read(f"{start}.layer_scale{number}.lambda1")
    return found


def _tokens(layer: Any, read: Read) -> dict[str, np.ndarray]:
    first = layer.class_tokens
    projection = "patch_embeddings.projection" if first else "patch_embedding"
    stored = read("position_embeddings")[0] if first else read("position_embedding.weight")
    positions = resampled(stored, layer.grid)
    positions[first:] += read(f"{projection}.bias")
    if first:
        positions[0] += read("cls_token").ravel()
    kernel = read(f"{projection}.weight").transpose(2, 3, 1, 0)
    return {"kernel": kernel.reshape(-1, layer.width), "positions": positions}


def resampled(positions: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """The position embeddings of a square grid, after those of any other tokens, for `grid`."""
    side = math.isqrt(len(positions))
    others, patches = np.split(positions, [len(positions) - side**2])
    rows, columns = (bicubic(side, count) for count in grid)
    moved = np.einsum(
        "ia,jb,abw->ijw", rows, columns, patches.reshape(side, side, -1), optimize=True
    )
    return np.vstack([others, moved.reshape(-1, positions.shape[1])])


def bicubic(before: int, after: int) -> np.ndarray:
    """The matrix of PyTorch's bicubic resampling, with which the checkpoints were trained."""
    centres = (np.arange(after) + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(x <= 1, ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4))
    matrix = np.zeros((after, before))
    np.add.at(matrix, (np.arange(after)[:, None], taps.clip(0, before - 1)), weights)
    return matrix
