"""Activations of several arithmetic steps, compiled to one pass over the maps."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor

Activation = Callable[[Tensor], Tensor]


@keras.saving.register_keras_serializable(package="keras_poe")
class FusedActivation(keras.layers.Activation):
    """`Activation` for an elementwise function, which XLA compiles when training without a GPU.

    The rest of the step stays outside XLA, whose CPU convolutions are slow.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if not training or tf.config.get_visible_devices("GPU") or not tf.test.is_built_with_xla():
            return super().call(inputs)
        outputs = _compiled(self.activation, inputs.dtype)(tf.reshape(inputs, [-1]))
        return tf.reshape(outputs, tf.shape(inputs))


@functools.cache
def _compiled(activation: Activation, dtype: tf.DType) -> Activation:
    def gradient(x: Tensor, upstream: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = activation(x)
        return tape.gradient(y, x, upstream)

    flat, options = tf.TensorSpec([None], dtype), {"jit_compile": True, "autograph": False}
    forward = tf.function(activation, input_signature=[flat], **options)
    backward = tf.function(gradient, input_signature=[flat, flat], **options)

    @tf.custom_gradient
    def activate(x: Tensor) -> tuple[Tensor, Any]:
        return forward(x), lambda upstream: backward(x, upstream)

    return activate
