"""Metrics of one ordered target. Each takes the `scale` and `link` of `ScaleMetric`."""

from typing import Any

import keras
from keras import ops

from keras_poe import decoding, links
from keras_poe.metrics.base import ScaleMetric
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, check_not_negative

_register = keras.saving.register_keras_serializable(package="keras_poe")


@_register
class MeanAbsoluteError(ScaleMetric):
    """The mean absolute error, in the user's units; for names, in grades.

    Example:

    >>> float(MeanAbsoluteError(Scale.range(0, 100))([20, 30], [22.0, 29.0]))
    1.5
    """

    default_name = "mae"

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.abs(y_true - y_pred)


@_register
class Accuracy(ScaleMetric):
    """The share of predictions whose nearest level is the label's."""

    default_name = "accuracy"
    _direction = "up"
    levels_off = 0

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.abs(self.scale.rank(y_true) - self.scale.rank(y_pred)) <= self.levels_off


@_register
class OffByOneAccuracy(Accuracy):
    """The share of predictions whose nearest level is the label's or its neighbour."""

    default_name = "off_by_one_accuracy"
    levels_off = 1


@_register
class CumulativeScore(ScaleMetric):
    """The share of predictions within `tolerance` of the label, in the user's units."""

    default_name = "cumulative_score"
    _direction = "up"

    def __init__(
        self, scale: Scale | dict[str, Any], tolerance: float = 5.0, **kwargs: Any
    ) -> None:
        super().__init__(scale, **kwargs)
        check_not_negative(tolerance=tolerance)
        self.tolerance = tolerance

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.abs(y_true - y_pred) <= self.tolerance + self.scale.slack

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tolerance": self.tolerance}


@_register
class QuadraticKappa(ScaleMetric):
    """Cohen's kappa with quadratic weights on ranks; 1 if all are one and the same level."""

    default_name = "quadratic_kappa"
    _direction = "up"

    def size(self) -> int:
        return 6

    def statistics(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        a, b = (ops.cast(self.scale.rank(y), "float64") for y in (y_true, y_pred))
        return ops.stack([ops.ones_like(a), a, b, a * a, b * b, ops.square(a - b)], axis=1)

    def summarize(self, sums: Tensor) -> Tensor:
        seen, a, b, aa, bb, observed = ops.unstack(ops.divide_no_nan(sums, sums[0]))
        return seen - ops.divide_no_nan(observed, aa + bb - 2 * a * b)


@_register
class MacroMAE(ScaleMetric):
    """The mean of each level's own MAE, over the levels that occur among the labels."""

    default_name = "macro_mae"

    def size(self) -> int:
        return 2 * len(self.scale)

    def statistics(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        level = ops.one_hot(self.scale.rank(y_true), len(self.scale))
        return ops.concatenate([level * ops.abs(y_true - y_pred)[:, None], level], axis=1)

    def summarize(self, sums: Tensor) -> Tensor:
        errors, counts = ops.split(sums, 2)
        return self.combine(ops.divide_no_nan(errors, counts), ops.cast(counts > 0, sums.dtype))

    def combine(self, errors: Tensor, present: Tensor) -> Tensor:
        return ops.divide_no_nan(ops.sum(errors), ops.sum(present))


@_register
class WorstClassMAE(MacroMAE):
    """The largest of the levels' own MAEs."""

    default_name = "worst_class_mae"

    def combine(self, errors: Tensor, present: Tensor) -> Tensor:
        return ops.max(errors)


@_register
class RankedProbabilityScore(ScaleMetric):
    """The squared error of the cumulative probabilities, summed over thresholds.

    Predictions are probabilities, shape `(batch, num_levels)`.
    """

    default_name = "ranked_probability_score"

    def read(self, y_pred: Tensor) -> Tensor:
        y_pred = ops.cast(y_pred, "float32")
        if self.link is not None:
            return decoding.decode(y_pred, self.scale, self.link)[1]
        if tuple(y_pred.shape[1:]) != (len(self.scale),):
            raise ValueError(
                f"Expected probabilities of shape (batch, {len(self.scale)}). "
                f"Received: shape={tuple(y_pred.shape)}"
            )
        return y_pred

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.sum(ops.square(links.sides(y_pred)[0] - self.scale.exceeds(y_true)), axis=-1)
