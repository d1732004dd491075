"""Convolutions that train quickly on feature maps of a few pixels.

Pretrained networks end in 2x2 maps when given 64x64 images. There, the CPU's convolution kernels
spend most of their time reordering weights and multiplying padding. When training without a GPU,
`SmallMapConv2D` computes the same sums as matrix products, as it does for 1x1 kernels on any map.
Otherwise the layers run their parents' code, so exports hold ordinary convolutions.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.backbones.networks.empty_batches import allow_empty
from keras_poe.tensors import Tensor

MAX_OUTPUT_PIXELS = 16


@keras.saving.register_keras_serializable(package="keras_poe")
class SmallMapConv2D(keras.layers.Conv2D):
    """`Conv2D` with the same arguments, weights and results, but faster to train on small maps."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not (training and self.groups == 1 and _on_cpu(self, inputs)):
            return super().call(inputs)
        channels = inputs.shape[-1]
        if self.kernel_size == self.strides == (1, 1):
            kernel = tf.reshape(self.kernel, (channels, self.filters))
            return _finish(self, inputs, tf.reshape(inputs, (-1, channels)) @ kernel)
        if not _small(self, inputs):
            return allow_empty(super().call, inputs)

        # One product for each kernel entry, over just the pixels that it meets.
        kernels = tf.unstack(tf.reshape(self.kernel, (-1, channels, self.filters)))
        taps = _taps(self, inputs)
        _, output_pixels, input_pixels = taps.shape
        entries, targets, sources = np.nonzero(taps)
        used, counts = np.unique(entries, return_counts=True)
        pixels = tf.transpose(tf.reshape(inputs, (-1, input_pixels, channels)), (1, 0, 2))
        gather = tf.constant(np.eye(input_pixels)[sources], inputs.dtype)
        groups = tf.split(gather @ tf.reshape(pixels, (input_pixels, -1)), counts.tolist())
        products = [
            tf.reshape(group, (-1, channels)) @ kernels[entry]
            for group, entry in zip(groups, used, strict=True)
        ]
        scatter = tf.constant(np.eye(output_pixels)[:, targets], inputs.dtype)
        sums = scatter @ tf.reshape(tf.concat(products, 0), (len(targets), -1))
        sums = tf.transpose(tf.reshape(sums, (output_pixels, -1, self.filters)), (1, 0, 2))
        return _finish(self, inputs, sums)


@keras.saving.register_keras_serializable(package="keras_poe")
class SmallMapDepthwiseConv2D(keras.layers.DepthwiseConv2D):
    """`DepthwiseConv2D` with the same arguments, weights and results, but faster to train.

    On the CPU it trains in float32: the 16-bit gradient kernels are far slower.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not (training and self.depth_multiplier == 1 and _on_cpu(self, inputs)):
            return super().call(inputs)
        dtype = self.variable_dtype
        x, kernel = tf.cast(inputs, dtype), tf.cast(self.kernel, dtype)
        return _finish(self, inputs, allow_empty(lambda x: _depthwise(self, x, kernel), x))


def _depthwise(layer: keras.Layer, maps: Tensor, kernel: Tensor) -> Tensor:
    strides, padding = (1, *layer.strides, 1), layer.padding.upper()
    if max(layer.kernel_size) <= 3:
        return tf.nn.depthwise_conv2d(maps, kernel, strides, padding)

    # oneDNN has no quick gradient for wider kernels. Explicit padding selects TensorFlow's own.
    margins = [[0, 0], *(_padding(layer, maps, axis) for axis in (0, 1)), [0, 0]]

    @tf.custom_gradient
    def convolve(maps: Tensor, kernel: Tensor) -> tuple[Tensor, Any]:
        def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            return (
                tf.nn.depthwise_conv2d_backprop_input(
                    tf.shape(maps), kernel, upstream, strides, padding
                ),
                tf.nn.depthwise_conv2d_backprop_filter(
                    maps, kernel.shape, upstream, strides, margins
                ),
            )

        return tf.nn.depthwise_conv2d(maps, kernel, strides, padding), gradients

    return convolve(maps, tf.convert_to_tensor(kernel))


def _on_cpu(layer: keras.Layer, inputs: Tensor) -> bool:
    """Whether this is a plain convolution over maps of known size, with no GPU to run it."""
    return (
        layer.data_format == "channels_last"
        and layer.dilation_rate == (1, 1)
        and inputs.shape[1:].is_fully_defined()
        and not tf.config.get_visible_devices("GPU")
    )


def _output_shape(layer: keras.Layer, inputs: Tensor) -> tuple[int, int, int]:
    return layer.compute_output_shape((None, *inputs.shape[1:]))[1:]


def _small(layer: keras.Layer, inputs: Tensor) -> bool:
    height, width, _ = _output_shape(layer, inputs)
    return height * width <= MAX_OUTPUT_PIXELS


def _padding(layer: keras.Layer, inputs: Tensor, axis: int) -> list[int]:
    """The zeros before and after the rows (`axis` 0) or the columns."""
    reach = (_output_shape(layer, inputs)[axis] - 1) * layer.strides[axis] + layer.kernel_size[axis]
    total = max(reach - inputs.shape[axis + 1], 0)
    return [total // 2, total - total // 2]


def _taps(layer: keras.Layer, inputs: Tensor) -> np.ndarray:
    """1 where a kernel entry joins two pixels: `(entries, output pixels, input pixels)`."""
    axes = []
    for axis in (0, 1):
        size, stride = layer.kernel_size[axis], layer.strides[axis]
        length, outputs = inputs.shape[axis + 1], _output_shape(layer, inputs)[axis]
        before, _ = _padding(layer, inputs, axis)
        source = np.arange(size)[:, None] + stride * np.arange(outputs) - before
        axes.append((source[..., None] == np.arange(length)).astype("float32"))
    return np.kron(axes[0], axes[1])


def _finish(layer: keras.Layer, inputs: Tensor, sums: Tensor) -> Tensor:
    outputs = tf.reshape(tf.cast(sums, inputs.dtype), (-1, *_output_shape(layer, inputs)))
    return layer.activation(outputs + layer.bias if layer.use_bias else outputs)
