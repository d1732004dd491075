"""A capsule layer with dynamic routing."""

from typing import Any

import keras
from keras import ops

from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class Capsules(keras.layers.Layer):
    """Routes `(batch, inputs, features)` to `(batch, count, units)` (Sabour et al. 2017).

    Args:
        count: The number of output capsules.
        units: The length of each.
        routings: The number of routing rounds.
    """

    def __init__(self, count: int, units: int, routings: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if min(count, units, routings) < 1:
            raise ValueError(
                "`count`, `units` and `routings` must be positive. "
                f"Received: count={count}, units={units}, routings={routings}"
            )
        self.count, self.units, self.routings = count, units, routings

    def build(self, input_shape: tuple) -> None:
        _, inputs, features = input_shape
        self.kernel = self.add_weight(
            shape=(self.count, inputs, self.units, features),
            initializer="glorot_uniform",
            name="kernel",
        )

    def call(self, inputs: Tensor) -> Tensor:
        _, capsules, features = inputs.shape
        kernel = ops.reshape(ops.transpose(self.kernel, (1, 3, 0, 2)), (capsules, features, -1))
        votes = ops.transpose(ops.matmul(ops.transpose(inputs, (1, 0, 2)), kernel), (1, 0, 2))
        votes = ops.reshape(votes, (-1, capsules, self.count, self.units))
        # The logits start at zero, so the first round weighs all outputs alike.
        outputs = _squash(ops.sum(votes, axis=1) / self.count)
        logits = 0.0
        for _ in range(self.routings - 1):
            logits += ops.sum(votes * ops.expand_dims(outputs, 1), axis=-1)
            outputs = _squash(ops.sum(votes * ops.expand_dims(ops.softmax(logits), -1), axis=1))
        return outputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.count, self.units)

    def get_config(self) -> dict[str, Any]:
        config = {"count": self.count, "units": self.units, "routings": self.routings}
        return {**super().get_config(), **config}


def _squash(x: Tensor) -> Tensor:
    squared = ops.sum(ops.square(x), axis=-1, keepdims=True)
    # The constant keeps the root's gradient finite at zero.
    return x * ops.sqrt(squared + 1e-12) / (1 + squared)
