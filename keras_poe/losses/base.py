"""What the package's losses share: checked labels, class weights, and the global batch."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe import links, replicas
from keras_poe.scale import Scale, as_scale, take
from keras_poe.tensors import Tensor, as_vector, check_same_count


class GlobalLoss(keras.losses.Loss):
    """A float32 loss whose mean is over the global batch, however replicas divide it."""

    def __init__(self, name: str | None = None, reduction: str = "sum_over_batch_size") -> None:
        super().__init__(name=name, reduction=reduction, dtype="float32")

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        y_pred = ops.cast(y_pred, "float32")
        if sample_weight is not None:
            sample_weight = example_weights(sample_weight, y_pred)
        loss = super().__call__(y_true, y_pred, sample_weight)
        if self.reduction in ("sum_over_batch_size", "mean"):
            # The sum is for a replica with no examples, where Keras returns an empty vector.
            return replicas.average(ops.sum(loss), ops.shape(y_pred)[0])
        if self.reduction == "mean_with_sample_weight":
            weight = ops.shape(y_pred)[0] if sample_weight is None else ops.sum(sample_weight)
            return replicas.average(ops.sum(loss), weight)
        return loss


class LogitLoss(GlobalLoss):
    """A loss on labels in the user's units and a head's logits.

    Logits have shape `(batch, n)`, or `(batch, draws, n)`, where the loss is the mean over draws.

    Args:
        scale: The target's `Scale`.
        link: What the logits mean; see `keras_poe.links`.
        class_weights: A weight for each level, applied to the examples labelled with it.
    """

    default_link = "softmax"

    def __init__(
        self,
        scale: Scale | dict[str, Any],
        link: str | None = None,
        class_weights: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.scale = as_scale(scale)
        self.link = link or self.default_link
        self._link = links.get(self.link)
        self.class_weights = None if class_weights is None else [float(w) for w in class_weights]
        weights = self.class_weights
        if weights is not None and not (
            len(weights) == len(self.scale) and all(0 <= w < math.inf for w in weights)
        ):
            raise ValueError(
                f"`class_weights` must hold {len(self.scale)} weights of 0 or more, one a level. "
                f"Received: class_weights={weights}"
            )

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        values = self.scale.encode_tensor(y_true)
        y_pred = ops.cast(y_pred, "float32")
        links.check_logits(y_pred, self.link, self.scale)
        check_same_count(values, y_pred)
        if self.class_weights is not None:
            weights = take(np.array(self.class_weights), self.scale.rank(values))
            sample_weight = weights * example_weights(sample_weight, values)
        loss = self.reduce(values, y_pred, sample_weight)
        return ops.where(ops.any(ops.isnan(values)), math.nan, loss)

    def reduce(self, values: Tensor, logits: Tensor, sample_weight: Tensor) -> Tensor:
        return super().__call__(values, logits, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.mean(self.of_draws(y_true, with_draws(y_pred)), axis=1)

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        """The loss of each draw, `(batch, draws)`, from `(batch,)` and `(batch, draws, n)`."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "scale": self.scale.get_config(),
            "link": self.link,
            "class_weights": self.class_weights,
        }


def with_draws(logits: Tensor) -> Tensor:
    return logits if len(logits.shape) == 3 else logits[:, None, :]


def example_weights(sample_weight: Tensor, like: Tensor) -> Tensor:
    """A weight for each row of `like`, from none, one number, or one for each."""
    ones = ops.ones((ops.shape(like)[0],))
    if sample_weight is None:
        return ones
    weights = ops.cast(sample_weight, "float32")
    return ones * (as_vector(weights, "sample_weight") if len(weights.shape) else weights)
