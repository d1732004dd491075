"""Shape and argument checks that layers, losses and metrics share."""

from collections.abc import Collection
from typing import Any

import tensorflow as tf
from keras import ops

Tensor = Any


def as_vector(values: Tensor, name: str, dtype: str | None = "float32") -> Tensor:
    """`(n,)` or `(n, 1)` as `(n,)`. Any other shape is refused, never broadcast."""
    values = tf.convert_to_tensor(values)
    shape = values.shape
    if shape.rank is not None and not (shape.rank == 1 or shape.is_compatible_with((None, 1))):
        raise ValueError(f"`{name}` must have shape (n,) or (n, 1). Received: shape={shape}")
    values = tf.reshape(values, (-1,))
    return values if dtype is None else ops.cast(values, dtype)


def split_gaussian(embedding: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and log variance in a `GaussianEmbedding`'s output, as float32."""
    if len(embedding.shape) != 3 or embedding.shape[1] != 2:
        raise ValueError(
            "Expected the output of a `GaussianEmbedding`, of shape (batch, 2, units). "
            f"Received: shape={tuple(embedding.shape)}"
        )
    mean, log_variance = ops.unstack(ops.cast(embedding, "float32"), num=2, axis=1)
    return mean, log_variance


def check_choice(argument: str, value: Any, choices: Collection[Any]) -> None:
    if value not in list(choices):
        raise ValueError(
            f"`{argument}` must be one of {list(choices)}. Received: {argument}={value!r}"
        )


def check_not_negative(**arguments: float) -> None:
    for argument, value in arguments.items():
        if not value >= 0:
            raise ValueError(f"`{argument}` must be 0 or more. Received: {argument}={value}")
