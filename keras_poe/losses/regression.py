"""Losses of the direct regression head, whose two logits are a location and a log spread."""

import keras
from keras import ops

from keras_poe.links import NORMAL
from keras_poe.losses.base import LogitLoss
from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class SquaredError(LogitLoss):
    """Squared error in the user's units. Li et al. (2021), Eq. 2, and on draws Eq. 11.

    Example:

    >>> float(SquaredError(Scale.range(0, 100))([53], [[0.0, 0.0]]))  # Predicts the middle, 50.
    9.0
    """

    default_link = "normal"

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        return ops.square(values[:, None] - NORMAL.location(logits, self.scale))


@keras.saving.register_keras_serializable(package="keras_poe")
class SpreadLoss(LogitLoss):
    """Fits the spread to the errors by Gaussian likelihood, and leaves the location alone.

    Squared error says nothing of how sure a prediction is. The spread learns the part of the
    error that the variance among the draws does not already account for.
    """

    default_link = "normal"

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        location = ops.stop_gradient(NORMAL.location(logits, self.scale))
        errors = (values[:, None] - location) / NORMAL.unit(self.scale)
        variance = ops.exp(2 * NORMAL.log_spread(ops.mean(logits, axis=1))) + ops.var(
            errors, axis=1
        )
        return ((ops.square(ops.mean(errors, axis=1)) / variance + ops.log(variance)) / 2)[:, None]
