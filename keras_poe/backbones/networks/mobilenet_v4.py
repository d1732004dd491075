"""MobileNetV4-Conv-Small (Qin et al. 2024), as in timm. With only ReLUs, it suits int8."""

import keras
from keras import layers

from keras_poe.backbones.networks.blocks import batch_norm, conv
from keras_poe.backbones.networks.inputs import Shapes, assemble
from keras_poe.tensors import Tensor

# Each stage's filters, and for each of its blocks: the size of the depthwise convolution before
# the expansion, the expanded filters, and the size of the one after it. A size of 0 is none.
_STAGES = {
    2: (96, [(5, 192, 5), *4 * [(0, 192, 3)], (3, 384, 0)]),
    3: (128, [(3, 576, 3), (5, 512, 5), (0, 512, 5), (0, 384, 5), *2 * [(0, 512, 3)]]),
}


def mobilenet_v4(shapes: Shapes) -> keras.Model:
    """MobileNetV4-Conv-Small, average-pooled to 960 features."""

    def plain(x: Tensor, name: str, filters: int, size: int, stride: int = 1) -> Tensor:
        return batch_norm(conv(x, f"{name}.conv", filters, size, stride), f"{name}.bn1", "relu")

    def network(image: Tensor) -> Tensor:
        x = batch_norm(conv(image, "conv_stem", 32, 3, 2), "bn1", "relu")
        for stage, (first, second) in enumerate([(32, 32), (96, 64)]):
            x = plain(plain(x, f"blocks.{stage}.0", first, 3, 2), f"blocks.{stage}.1", second, 1)
        for stage, (filters, blocks) in _STAGES.items():
            for index, block in enumerate(blocks):
                x = _block(x, f"blocks.{stage}.{index}", *block, filters, 1 if index else 2)
        return layers.GlobalAveragePooling2D()(plain(x, "blocks.4.0", 960, 1))

    return assemble("mobilenet_v4", network, shapes)


def _block(
    inputs: Tensor, name: str, before: int, expanded: int, after: int, filters: int, stride: int
) -> Tensor:
    x = inputs
    for part, width, size, step, activation in (
        ("dw_start", None, before, 1, None),
        ("pw_exp", expanded, 1, 1, "relu"),
        ("dw_mid", None, after, stride, "relu"),
        ("pw_proj", filters, 1, 1, None),
    ):
        if size:
            x = conv(x, f"{name}.{part}.conv", width, size, step)
            x = batch_norm(x, f"{name}.{part}.bn", activation)
    return layers.Add()([inputs, x]) if stride == 1 else x
