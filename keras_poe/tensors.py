"""Shape and argument checks that layers, losses and metrics share."""

import contextlib
import math
import numbers
from collections.abc import Callable, Collection, Iterator
from typing import Any

import keras
import tensorflow as tf
from keras import ops

Tensor = Any

if keras.config.backend() != "tensorflow":
    raise ImportError(
        f"keras_poe needs Keras's TensorFlow back end, and Keras is on {keras.config.backend()}. "
        "Set KERAS_BACKEND=tensorflow before importing Keras."
    )


def as_vector(values: Tensor, name: str, dtype: str | None = "float32") -> Tensor:
    """`(n,)` or `(n, 1)` as `(n,)`. Any other shape is refused, never broadcast."""
    values = tf.convert_to_tensor(values)
    shape = values.shape
    if shape.rank is not None and not (shape.rank == 1 or shape.is_compatible_with((None, 1))):
        raise ValueError(f"`{name}` must have shape (n,) or (n, 1). Received: shape={shape}")
    values = tf.reshape(values, (-1,))
    return values if dtype is None else ops.cast(values, dtype)


def all_layers(layer: keras.Layer) -> list[keras.Layer]:
    """A layer and all within it. `Model.layers`, the public way, misses those in custom layers."""
    return layer._flatten_layers()


def split_gaussian(embedding: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and log variance in a `GaussianEmbedding`'s output, as float32."""
    if len(embedding.shape) != 3 or embedding.shape[1] != 2:
        raise ValueError(
            "Expected the output of a `GaussianEmbedding`, of shape (batch, 2, units). "
            f"Received: shape={tuple(embedding.shape)}"
        )
    mean, log_variance = ops.unstack(ops.cast(embedding, "float32"), num=2, axis=1)
    return mean, log_variance


_promises: list[str] = []  # Not for one thread: each replica traces in its own.


@contextlib.contextmanager
def _promising(name: str) -> Iterator[None]:
    _promises.append(name)
    try:
        yield
    finally:
        _promises.remove(name)


def without_asserts() -> contextlib.AbstractContextManager[None]:
    """For tracing a step on labels that are checked already. An assert makes a GPU wait."""
    return _promising("checked")


def traced_here(function: Callable[..., Any]) -> Any:
    """`function` as a graph that is never exported, and so may hold compiled parts."""
    return tf.function(_promising("here")(function), autograph=False, reduce_retracing=True)


def is_run_here() -> bool:
    return "here" in _promises


def require(values: Tensor, valid: Tensor, shown: Tensor, message: str) -> Tensor:
    """`values`, after an error that lists `shown` wherever `valid` is false.

    XLA cannot raise errors, so there the invalid values become NaN.
    """
    checks = []
    if tf.executing_eagerly():
        if not ops.all(valid):
            raise ValueError(f"{message} Received: {tf.boolean_mask(shown, ~valid).numpy()[:3]}")
    elif "checked" not in _promises and tf.__internal__.get_enclosing_xla_context() is None:
        data = [f"{message} Received:", tf.boolean_mask(shown, ~valid)]
        checks.append(tf.raw_ops.Assert(condition=ops.all(valid), data=data))
    with tf.control_dependencies(checks):
        return ops.where(valid, values, math.nan)


def check_same_count(labels: Tensor, outputs: Tensor) -> None:
    if not labels.shape[:1].is_compatible_with(outputs.shape[:1]):
        raise ValueError(f"Received {labels.shape[0]} labels for {outputs.shape[0]} examples.")


def check_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(
            f"`{argument}` must be one of {list(choices)}. Received: {argument}={value!r}"
        )


def check_not_negative(**arguments: float) -> None:
    for argument, value in arguments.items():
        if not value >= 0:
            raise ValueError(f"`{argument}` must be 0 or more. Received: {argument}={value}")


def check_count(**arguments: Any) -> None:
    for argument, value in arguments.items():
        if not isinstance(value, numbers.Integral) or int(value) < 1:
            raise ValueError(
                f"`{argument}` must be a positive integer. Received: {argument}={value!r}"
            )
