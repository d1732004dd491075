"""Metrics as a function of sums over examples, so that batching cannot change them."""

from typing import Any

import keras
from keras import ops

from keras_poe import decoding
from keras_poe.losses.base import example_weights
from keras_poe.scale import Scale, as_scale
from keras_poe.tensors import Tensor, as_vector, check_same_count


class SumMetric(keras.metrics.Metric):
    """Keeps the weighted sum of each example's `statistics`. By default, reports their mean."""

    default_name: str
    _direction = "down"  # Read by callbacks whose `mode` is "auto".

    def __init__(self, size: int = 2, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name=name or self.default_name, dtype="float32")
        # float32 would stop counting at 2 ** 24, and lose small terms long before.
        self.sums = self.add_variable((size,), "zeros", dtype="float64", name="sums")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        rows = ops.cast(self.statistics(y_true, y_pred), "float64")
        weights = ops.cast(example_weights(sample_weight, rows), "float64")
        self.sums.assign_add(ops.sum(rows * weights[:, None], axis=0))

    def result(self) -> Tensor:
        return ops.cast(self.summarize(ops.convert_to_tensor(self.sums)), "float32")

    def statistics(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Shape `(batch, size)`."""
        scores = ops.cast(self.scores(y_true, y_pred), "float32")
        return ops.stack([scores, ops.ones_like(scores)], axis=1)

    def scores(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Shape `(batch,)`."""
        raise NotImplementedError

    def summarize(self, sums: Tensor) -> Tensor:
        return ops.divide_no_nan(sums[0], sums[1])


class ScaleMetric(SumMetric):
    """A metric of one target, on labels and predictions in the user's units.

    Args:
        scale: The target's `Scale`.
        link: If given, predictions are logits of this link, and are decoded by their median.
    """

    def __init__(
        self, scale: Scale | dict[str, Any], link: str | None = None, **kwargs: Any
    ) -> None:
        self.scale = as_scale(scale)
        self.link = link
        super().__init__(size=self.size(), **kwargs)

    def size(self) -> int:
        return 2

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        self.update_values(self.scale.encode_tensor(y_true), y_pred, sample_weight)

    def update_values(self, values: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        """`update_state` for numbers that may lie off the scale.

        Errors are measured from the true number. Only its level is the nearest one.
        """
        values, predictions = as_vector(values, "y_true"), self.read(y_pred)
        check_same_count(values, predictions)
        super().update_state(values, predictions, sample_weight)

    def read(self, y_pred: Tensor) -> Tensor:
        if self.link is not None:
            return decoding.decode(ops.cast(y_pred, "float32"), self.scale, self.link)[0]
        predictions = as_vector(y_pred, "y_pred", dtype=None)
        if predictions.dtype == "string":
            return self.scale.encode_tensor(predictions, "y_pred")
        return ops.cast(predictions, "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "scale": self.scale.get_config(), "link": self.link}
