"""Metrics of several targets at once."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_poe.metrics.base import SumMetric
from keras_poe.tensors import Tensor


class JointMetric(SumMetric):
    """A metric on labels and predictions of shape `(batch, targets)`.

    Args:
        targets: In an `OrdinalRegressor`, the targets that make the columns. By default, all.
    """

    def __init__(self, targets: Sequence[str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.targets = None if targets is None else tuple(targets)

    def statistics(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        y_true, y_pred = ops.cast(y_true, "float32"), ops.cast(y_pred, "float32")
        if len(y_true.shape) != 2 or not y_true.shape.is_compatible_with(y_pred.shape):
            raise ValueError(
                "Labels and predictions must both have shape (batch, targets). "
                f"Received: {tuple(y_true.shape)} and {tuple(y_pred.shape)}"
            )
        return super().statistics(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "targets": self.targets}


@keras.saving.register_keras_serializable(package="keras_poe")
class EuclideanError(JointMetric):
    """The mean distance between predicted and true points.

    Example:

    >>> float(EuclideanError()([[0.0, 0.0]], [[3.0, 4.0]]))
    5.0
    """

    default_name = "euclidean_error"

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return _length(y_true - y_pred)


@keras.saving.register_keras_serializable(package="keras_poe")
class AngularError(JointMetric):
    """The mean angle between predicted and true gaze, in degrees, from (pitch, yaw).

    Args:
        targets: In an `OrdinalRegressor`, the names of pitch and of yaw, in that order.
        radians: Whether pitch and yaw are in radians and not degrees.

    Example:

    >>> round(float(AngularError()([[0.0, 10.0]], [[0.0, -5.0]])), 3)
    15.0
    """

    default_name = "angular_error"

    def __init__(
        self, targets: Sequence[str] | None = None, radians: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(targets, **kwargs)
        self.radians = radians

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        a, b = self._direction_of(y_true), self._direction_of(y_pred)
        # The arc cosine of the dot product loses small angles.
        return ops.arctan2(_length(a - b), _length(a + b)) * (360 / math.pi)

    def _direction_of(self, angles: Tensor) -> Tensor:
        if angles.shape[1] != 2:
            raise ValueError(f"Expected two targets, pitch and yaw. Received: {angles.shape[1]}")
        pitch, yaw = ops.unstack(angles * (1.0 if self.radians else math.pi / 180), axis=1)
        flat = ops.cos(pitch)
        return ops.stack([flat * ops.sin(yaw), ops.sin(pitch), flat * ops.cos(yaw)], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "radians": self.radians}


def _length(vectors: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(vectors), axis=1))
