"""Vision transformers: ViT (Dosovitskiy et al. 2021), DINOv2 (Oquab et al. 2024) and SigLIP."""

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


def check_patches(image: Tensor, patch: int) -> None:
    if any(side % patch for side in image.shape[1:3]):
        near = "x".join(str(max(1, round(side / patch)) * patch) for side in image.shape[1:3])
        raise InputShapeError(
            "Its images are cut into patches, so each side must be a multiple of "
            f"{patch}, as in {near}. Received: {image.shape[1]}x{image.shape[2]}"
        )


def dinov2_small(shapes: Shapes) -> keras.Model:
    """DINOv2's ViT-S/14: its class token and its mean patch, 768 features."""
    return _transformer("dinov2_small", shapes, 384, 1e-6, layer_scale=True)


def dinov2_base(shapes: Shapes) -> keras.Model:
    """DINOv2's ViT-B/14: its class token and its mean patch, 1,536 features."""
    return _transformer("dinov2_base", shapes, 768, 1e-6, layer_scale=True)


def vit_base(shapes: Shapes) -> keras.Model:
    """ViT-B/16: its class token and its mean patch, 1,536 features."""
    return _transformer("vit_base", shapes, 768, 1e-12, layer_scale=False)


def siglip_base(shapes: Shapes) -> keras.Model:
    """SigLIP's image tower, ViT-B/16, which has no class token: its mean patch, 768 features."""
    return _transformer("siglip_base", shapes, 768, 1e-6, 0, layer_scale=False, tanh_gelu=True)


def _transformer(
    name: str, shapes: Shapes, width: int, epsilon: float, class_tokens: int = 1, **block: bool
) -> keras.Model:
    patch = RECORDS[name].min_size

    def network(image: Tensor) -> Tensor:
        check_patches(image, patch)
        x = PatchTokens(patch, width, class_tokens, name="tokens")(image)
        for index in range(_BLOCKS):
            heads = width // _HEAD_WIDTH
            x = TransformerBlock(heads, epsilon, name=f"block{index}", **block)(x)
        x = layers.LayerNormalization(epsilon=epsilon, name="norm")(x)
        return (TokenPooling if class_tokens else layers.GlobalAveragePooling1D)()(x)

    return assemble(name, network, shapes)
