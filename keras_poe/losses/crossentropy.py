"""Cross-entropy over thresholds and over levels."""

from typing import Any

import keras
from keras import ops

from keras_poe import links
from keras_poe import soft_labels as soft
from keras_poe.losses.base import LogitLoss
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor


class _Crossentropy(LogitLoss):
    def __init__(
        self,
        scale: Scale | dict[str, Any],
        link: str | None = None,
        soft_labels: soft.SoftLabels | str | dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(scale, link, **kwargs)
        self.soft_labels = soft.get(soft_labels)

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        if self.soft_labels is None:
            return self.against(ops.one_hot(self.scale.rank(values), len(self.scale)), logits)
        return self.against(self.soft_labels.distribution(values, self.scale), logits)

    def against(self, distribution: Tensor, logits: Tensor) -> Tensor:
        """The loss of each draw against a distribution over levels, such as a teacher's."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        soft_labels = self.soft_labels and self.soft_labels.get_config()
        return {**super().get_config(), "soft_labels": soft_labels}


@keras.saving.register_keras_serializable(package="keras_poe")
class OrdinalCrossentropy(_Crossentropy):
    """Binary cross-entropy, summed over thresholds.

    Guo et al. (2021), Eq. 3, and Li et al. (2021), Eq. 5. On draws it is their Eq. 13.

    Args:
        scale: The target's `Scale`. Labels are in its units, shape `(n,)` or `(n, 1)`.
        link: What the logits mean. With the default, `"logit"`, there is one a threshold.
        soft_labels: A `SoftLabels`, or its kind.
        class_weights: A weight for each level.

    Example:

    >>> loss = OrdinalCrossentropy(Scale(["none", "mild", "severe"]))
    >>> round(float(loss(["mild"], [[0.0, 0.0]])), 4)  # 2 log 2
    1.3863
    """

    default_link = "logit"

    def against(self, distribution: Tensor, logits: Tensor) -> Tensor:
        above, below = links.sides(distribution[:, None, :])
        log_above, log_below = self._link.log_sides(logits, self.scale)
        return -ops.sum(above * log_above + below * log_below, axis=-1)


@keras.saving.register_keras_serializable(package="keras_poe")
class ClassCrossentropy(_Crossentropy):
    """The negative log probability of the label's level.

    With the default link, `"softmax"`, it is Li et al. (2021), Eq. 3, and on draws Eq. 12. With
    other links it trains CORN, cumulative link, stick-breaking and unimodal heads. Its arguments
    are those of `OrdinalCrossentropy`.

    Example:

    >>> round(float(ClassCrossentropy(Scale.range(1, 3))([2], [[0.0, 0.0, 0.0]])), 4)  # log 3
    1.0986
    """

    def against(self, distribution: Tensor, logits: Tensor) -> Tensor:
        log_probabilities = self._link.log_probabilities(logits, self.scale)
        return -ops.sum(distribution[:, None, :] * log_probabilities, axis=-1)
