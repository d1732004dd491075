"""Keeps empty batches, which a replica gets at the end of an epoch, away from oneDNN.

Given one, its convolutions return the wrong shape and its pooling aborts the process.
"""

from collections.abc import Callable

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor


def allow_empty(operation: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    """`operation(maps)`, with a blank row standing in for an empty batch. Copies no other batch."""
    if maps.shape[0]:
        return operation(maps)
    rows = tf.shape(maps)[0]
    padded = tf.pad(maps, [[0, tf.maximum(1 - rows, 0)], [0, 0], [0, 0], [0, 0]])
    outputs = operation(tf.ensure_shape(padded, (None, *maps.shape[1:])))
    kept = tf.slice(outputs, [0, 0, 0, 0], [rows, -1, -1, -1])
    return tf.ensure_shape(kept, (None, *outputs.shape[1:]))


@keras.saving.register_keras_serializable(package="keras_poe")
class GuardedMaxPooling2D(keras.layers.MaxPooling2D):
    """`MaxPooling2D` that can train on an empty batch."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        return allow_empty(super().call, inputs) if training else super().call(inputs)


@keras.saving.register_keras_serializable(package="keras_poe")
class GuardedAveragePooling2D(keras.layers.AveragePooling2D):
    """`AveragePooling2D` that can train on an empty batch."""

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        return allow_empty(super().call, inputs) if training else super().call(inputs)
