"""The layers of a vision transformer, as few large products between compiled elementwise steps."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor, is_run_here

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
        class_tokens: 1, or 0 for none.
    """

    def __init__(self, patch: int, width: int, class_tokens: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.patch, self.width, self.class_tokens = patch, width, class_tokens

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.grid = input_shape[1] // self.patch, input_shape[2] // self.patch
        self.kernel = self._weight("kernel", self.patch**2 * input_shape[3], self.width)
        # The projection's bias is part of these, and so is the class token, in the first row.
        count = self.class_tokens + self.grid[0] * self.grid[1]
        self.positions = self._weight("positions", count, self.width)

    def call(self, inputs: Tensor) -> Tensor:
        (rows, columns), line = self.grid, self.patch * inputs.shape[3]
        patches = tf.transpose(tf.reshape(inputs, (-1, self.patch, columns, line)), (0, 2, 1, 3))
        tokens = tf.matmul(tf.reshape(patches, (-1, self.patch * line)), self.kernel)
        tokens = tf.reshape(tokens, (-1, rows * columns, self.width))
        return tf.pad(tokens, ((0, 0), (self.class_tokens, 0), (0, 0))) + self.positions

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        patches = (input_shape[1] // self.patch) * (input_shape[2] // self.patch)
        return (input_shape[0], self.class_tokens + patches, self.width)

    def get_config(self) -> dict[str, Any]:
        own = {"patch": self.patch, "width": self.width, "class_tokens": self.class_tokens}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable(package="keras_poe")
class TransformerBlock(_Weighted):
    """Self-attention, then a perceptron four times as wide, each after a norm and on a residual.

    Args:
        heads: The number of attention heads.
        epsilon: The norms' constant.
        layer_scale: Whether each branch has a learned factor for each channel.
        tanh_gelu: Whether GELU is in its approximate form.
    """

    def __init__(
        self, heads: int, epsilon: float, layer_scale: bool, tanh_gelu: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.tanh_gelu = tanh_gelu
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
        compiled = _fused if training or is_run_here() else lambda function: function
        norm, gelu = compiled(_norm), compiled(_tanh_gelu if self.tanh_gelu else _gelu)
        epsilon, value = tf.constant(self.epsilon), tf.convert_to_tensor
        qkv = self._dense(norm(inputs, value(self.gamma1), value(self.beta1), epsilon), "qkv")
        x = inputs + self._scaled(self._dense(self._attend(qkv), "out"), "scale1")
        hidden = self._dense(norm(x, value(self.gamma2), value(self.beta2), epsilon), "up")
        return x + self._scaled(self._dense(gelu(hidden), "down"), "scale2")

    def _attend(self, qkv: Tensor) -> Tensor:
        count, width = qkv.shape[1], qkv.shape[2] // 3
        heads = tf.reshape(qkv, (-1, count, 3 * self.heads, width // self.heads))
        query, key, value = tf.split(tf.transpose(heads, (0, 2, 1, 3)), 3, axis=1)
        scores = tf.matmul(query, key, transpose_b=True) * (width // self.heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), (0, 2, 1, 3))
        return tf.reshape(mixed, (-1, count, width))

    def _dense(self, x: Tensor, name: str) -> Tensor:
        """One product for all the tokens of a batch."""
        kernel, bias = getattr(self, name), getattr(self, f"{name}_bias")
        product = tf.matmul(tf.reshape(x, (-1, x.shape[2])), kernel)
        shape = (-1, x.shape[1], bias.shape[0])
        # oneDNN fuses a bias that follows directly, which in float32 slows the product.
        if self.compute_dtype == "float32":
            return tf.reshape(product, shape) + bias
        return tf.reshape(tf.nn.bias_add(product, bias), shape)

    def _scaled(self, x: Tensor, name: str) -> Tensor:
        return x * getattr(self, name) if self.layer_scale else x

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("heads", "epsilon", "layer_scale", "tanh_gelu")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable(package="keras_poe")
class TokenPooling(keras.layers.Layer):
    """The class token, followed by the mean of the tokens from `first_patch` on."""

    def __init__(self, first_patch: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.first_patch = first_patch

    def call(self, inputs: Tensor) -> Tensor:
        patches = tf.reduce_mean(inputs[:, self.first_patch :], axis=1)
        return tf.concat([inputs[:, 0], patches], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "first_patch": self.first_patch}

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (input_shape[0], 2 * input_shape[2])


def _norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: Tensor) -> Tensor:
    wide = tf.cast(x, "float32")
    centered = wide - tf.reduce_mean(wide, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centered), axis=-1, keepdims=True)
    return tf.cast(centered * tf.math.rsqrt(variance + epsilon), x.dtype) * gamma + beta


def _gelu(x: Tensor) -> Tensor:
    return tf.nn.gelu(x)


def _tanh_gelu(x: Tensor) -> Tensor:
    return tf.nn.gelu(x, approximate=True)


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
