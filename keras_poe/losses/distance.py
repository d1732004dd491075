"""Losses that charge a predicted distribution by its distance from the label, in ranks."""

from typing import Any

import keras
from keras import ops

from keras_poe import links, replicas
from keras_poe.losses.base import LogitLoss, example_weights, with_draws
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, check_not_negative


@keras.saving.register_keras_serializable(package="keras_poe")
class EarthMoversLoss(LogitLoss):
    """The summed squared difference between the predicted and true cumulative distributions."""

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        above, _ = links.sides(self._link.probabilities(logits, self.scale))
        return ops.sum(ops.square(above - self.scale.exceeds(values)[:, None, :]), axis=-1)


@keras.saving.register_keras_serializable(package="keras_poe")
class MeanVarianceLoss(LogitLoss):
    """Cross-entropy, plus terms on the predicted distribution's mean and variance.

    Args:
        scale: The target's `Scale`.
        mean_weight: The weight of half the squared error of the mean rank.
        variance_weight: The weight of the ranks' variance.
    """

    def __init__(
        self,
        scale: Scale | dict[str, Any],
        mean_weight: float = 0.2,
        variance_weight: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(scale, **kwargs)
        check_not_negative(mean_weight=mean_weight, variance_weight=variance_weight)
        self.mean_weight = mean_weight
        self.variance_weight = variance_weight

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        log_probabilities = self._link.log_probabilities(logits, self.scale)
        probabilities, offsets = ops.exp(log_probabilities), _offsets(values, self.scale)
        error = ops.sum(probabilities * offsets, axis=-1)
        variance = ops.sum(probabilities * ops.square(offsets - error[..., None]), axis=-1)
        crossentropy = -ops.sum(ops.where(offsets == 0, log_probabilities, 0.0), axis=-1)
        return (
            crossentropy
            + self.mean_weight * ops.square(error) / 2
            + self.variance_weight * variance
        )

    def get_config(self) -> dict[str, Any]:
        weights = {"mean_weight": self.mean_weight, "variance_weight": self.variance_weight}
        return {**super().get_config(), **weights}


class _PoweredDistanceLoss(LogitLoss):
    default_power: float

    def __init__(
        self, scale: Scale | dict[str, Any], power: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(scale, **kwargs)
        self.power = self.default_power if power is None else power
        if not self.power > 0:
            raise ValueError(f"`power` must be positive. Received: power={power}")

    def costs(self, values: Tensor) -> Tensor:
        return ops.power(ops.abs(_offsets(values, self.scale)), self.power)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "power": self.power}


@keras.saving.register_keras_serializable(package="keras_poe")
class ClassDistanceLoss(_PoweredDistanceLoss):
    """Class-distance-weighted cross-entropy: −Σ |k − y|^power log(1 − p_k).

    Args:
        scale: The target's `Scale`.
        power: How fast the cost grows with distance, α. The default is 0.5.
    """

    default_power = 0.5

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        # Summing the other levels keeps 1 − p, and its gradient, where p rounds to 1.
        above, below = links.sides(self._link.probabilities(logits, self.scale))
        others = ops.pad(above, ((0, 0), (0, 0), (0, 1))) + ops.pad(below, ((0, 0), (0, 0), (1, 0)))
        return -ops.sum(self.costs(values) * ops.log(others + 1e-20), axis=-1)


@keras.saving.register_keras_serializable(package="keras_poe")
class WeightedKappaLoss(_PoweredDistanceLoss):
    """One minus the weighted kappa of the (global) batch's predicted distributions.

    It is one number for a batch, and has no gradient when all its labels are equal.

    Args:
        scale: The target's `Scale`.
        power: 2, the default, for quadratic kappa, and 1 for linear.
    """

    default_power = 2.0

    def reduce(self, values: Tensor, logits: Tensor, sample_weight: Tensor) -> Tensor:
        probabilities = ops.mean(self._link.probabilities(with_draws(logits), self.scale), axis=1)
        weights = example_weights(sample_weight, values)[:, None]
        costs = weights * self.costs(values)[:, 0]
        observed, predicted, cost = ops.unstack(
            replicas.total(
                ops.sum(ops.stack([costs * probabilities, weights * probabilities, costs]), axis=1)
            )
        )
        by_chance = ops.divide_no_nan(ops.sum(predicted * cost), ops.sum(predicted))
        return ops.sum(observed) / (by_chance + 1e-10) / replicas.count()


def _offsets(values: Tensor, scale: Scale) -> Tensor:
    """Each level's rank minus the label's, shape `(batch, 1, num_levels)`."""
    ranks = ops.cast(scale.rank(values), "float32")
    return ops.arange(len(scale), dtype="float32") - ops.reshape(ranks, (-1, 1, 1))
