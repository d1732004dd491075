"""The layers of a vision transformer, as few large products between compiled elementwise steps."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor

_INITIAL_STD = 0.02


class _Weighted(keras.layers.Layer):
    def _weight(self, name: str, *shape: int, value: str | None = None) -> keras.Variable:
        initializer = value or keras.initializers.TruncatedNormal(stddev=_INITIAL_STD)
        return self.add_weight(shape=shape, initializer=initializer, name=name)


@keras.saving.register_keras_serializable(package="keras_poe")
class PatchTokens(_Weighted):
    """From an image to a class token and a token for each patch, each with its position.

    Args:
        patch: A patch's side, in pixels.
        width: A token's length.
    """

    def __init__(self, patch: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patch, self.width = patch, width

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.grid = input_shape[1] // self.patch, input_shape[2] // self.patch
        self.kernel = self._weight("kernel", self.patch**2 * input_shape[3], self.width)
        # The projection's bias is part of these, and so is the class token, in the first row.
        self.positions = self._weight("positions", 1 + self.grid[0] * self.grid[1], self.width)

    def call(self, inputs: Tensor) -> Tensor:
        (rows, columns), line = self.grid, self.patch * inputs.shape[3]
        patches = tf.transpose(tf.reshape(inputs, (-1, self.patch, columns, line)), (0, 2, 1, 3))
        tokens = tf.matmul(tf.reshape(patches, (-1, self.patch * line)), self.kernel)
        tokens = tf.reshape(tokens, (-1, rows * columns, self.width))
        return tf.pad(tokens, ((0, 0), (1, 0), (0, 0))) + self.positions

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        patches = (input_shape[1] // self.patch) * (input_shape[2] // self.patch)
        return (input_shape[0], 1 + patches, self.width)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "patch": self.patch, "width": self.width}


@keras.saving.register_keras_serializable(package="keras_poe")
class TransformerBlock(_Weighted):
    """Self-attention, then a perceptron four times as wide, each after a norm and on a residual.

    Args:
        heads: The number of attention heads.
        epsilon: The norms' constant.
        layer_scale: Whether each branch has a learned factor for each channel.
    """

    def __init__(self, heads: int, epsilon: float, layer_scale: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.epsilon, self.layer_scale = heads, epsilon, layer_scale

    def build(self, input_shape: tuple[Any, ...]) -> None:
        width = input_shape[-1]
        sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
        for name, (before, after) in sizes.items():
            setattr(self, name, self._weight(name, before * width, after * width))
            setattr(
                self, f"{name}_bias", self._weight(f"{name}_bias", after * width, value="zeros")
            )
        vectors = {"gamma1": "ones", "beta1": "zeros", "gamma2": "ones", "beta2": "zeros"}
        vectors |= {"scale1": "ones", "scale2": "ones"} if self.layer_scale else {}
        for name, value in vectors.items():
            setattr(self, name, self._weight(name, width, value=value))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        _, count, width = inputs.shape
        fused = _fused if training else lambda function: function
        norm, epsilon = fused(_norm), tf.constant(self.epsilon)

        def dense(x: Tensor, name: str) -> Tensor:
            return tf.nn.bias_add(tf.matmul(x, getattr(self, name)), getattr(self, f"{name}_bias"))

        def scaled(x: Tensor, name: str) -> Tensor:
            return x * getattr(self, name) if self.layer_scale else x

        x = tf.reshape(inputs, (-1, width))
        qkv = dense(norm(x, *map(tf.convert_to_tensor, (self.gamma1, self.beta1)), epsilon), "qkv")
        qkv = tf.reshape(qkv, (-1, count, 3 * self.heads, width // self.heads))
        query, key, value = tf.split(tf.transpose(qkv, (0, 2, 1, 3)), 3, axis=1)
        scores = tf.matmul(query, key, transpose_b=True) * (width // self.heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), (0, 2, 1, 3))
        x += scaled(dense(tf.reshape(mixed, (-1, width)), "out"), "scale1")
        hidden = dense(
            norm(x, *map(tf.convert_to_tensor, (self.gamma2, self.beta2)), epsilon), "up"
        )
        x += scaled(dense(fused(_gelu)(hidden), "down"), "scale2")
        return tf.reshape(x, (-1, count, width))

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        own = {"heads": self.heads, "epsilon": self.epsilon, "layer_scale": self.layer_scale}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable(package="keras_poe")
class TokenPooling(keras.layers.Layer):
    """The class token, followed by the mean of the other tokens."""

    def call(self, inputs: Tensor) -> Tensor:
        return tf.concat([inputs[:, 0], tf.reduce_mean(inputs[:, 1:], axis=1)], axis=1)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (input_shape[0], 2 * input_shape[2])


def _norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: Tensor) -> Tensor:
    wide = tf.cast(x, "float32")
    centered = wide - tf.reduce_mean(wide, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axis=-1, keepdims=True)
    return tf.cast(centered * tf.math.rsqrt(variance + epsilon), x.dtype) * gamma + beta


def _gelu(x: Tensor) -> Tensor:
    return tf.nn.gelu(x)


def _fused(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    usable = tf.test.is_built_with_xla() and not tf.config.get_visible_devices("GPU")
    return _compiled(function) if usable else function


@functools.cache
def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """One XLA program each way. The backward one recomputes, which beats storing the steps."""

    def gradients(upstream: Tensor, *inputs: Tensor) -> list[Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
        return tape.gradient(output, list(inputs), upstream)

    forward, backward = (
        tf.function(part, jit_compile=True, autograph=False) for part in (function, gradients)
    )

    @tf.custom_gradient
    def both(*inputs: Tensor) -> tuple[Tensor, Any]:
        return forward(*inputs), lambda upstream: backward(upstream, *inputs)

    return both
