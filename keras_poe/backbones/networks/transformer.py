"""Vision transformers: ViT (Dosovitskiy et al. 2021) and DINOv2 (Oquab et al. 2024)."""

import keras
from keras import layers

from keras_poe.backbones.networks.inputs import InputShapeError, Shapes, assemble
from keras_poe.backbones.networks.transformer_layers import (
    PatchTokens,
    TokenPooling,
    TransformerBlock,
)
from keras_poe.backbones.records import RECORDS
from keras_poe.tensors import Tensor

_BLOCKS = 12
_HEAD_WIDTH = 64


def dinov2_small(shapes: Shapes) -> keras.Model:
    """DINOv2's ViT-S/14: its class token and its mean patch, 768 features."""
    return _transformer("dinov2_small", shapes, 384, 1e-6, layer_scale=True)


def dinov2_base(shapes: Shapes) -> keras.Model:
    """DINOv2's ViT-B/14: its class token and its mean patch, 1,536 features."""
    return _transformer("dinov2_base", shapes, 768, 1e-6, layer_scale=True)


def vit_base(shapes: Shapes) -> keras.Model:
    """ViT-B/16: its class token and its mean patch, 1,536 features."""
    return _transformer("vit_base", shapes, 768, 1e-12, layer_scale=False)


def _transformer(
    name: str, shapes: Shapes, width: int, epsilon: float, layer_scale: bool
) -> keras.Model:
    patch = RECORDS[name].min_size

    def network(image: Tensor) -> Tensor:
        if any(side % patch for side in image.shape[1:3]):
            near = "x".join(str(round(side / patch) * patch) for side in image.shape[1:3])
            raise InputShapeError(
                "Its images are cut into patches, so each side must be a multiple of "
                f"{patch}, as in {near}. Received: {image.shape[1]}x{image.shape[2]}"
            )
        x = PatchTokens(patch, width, name="tokens")(image)
        for index in range(_BLOCKS):
            heads = width // _HEAD_WIDTH
            x = TransformerBlock(heads, epsilon, layer_scale, name=f"block{index}")(x)
        x = layers.LayerNormalization(epsilon=epsilon, name="norm")(x)
        return TokenPooling()(x)

    return assemble(name, network, shapes)
