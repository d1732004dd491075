"""The order constraint on outputs, which Guo et al. (2021) compare with their own."""

import keras
from keras import ops

from keras_poe.losses.base import LogitLoss
from keras_poe.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_poe")
class LogitOrderLoss(LogitLoss):
    """A hinge on each threshold logit that exceeds the one before it.

    Guo et al. (2021), Eq. 11 (Comb.); on a head with no bias it is Eq. 12 (W.Only).

    Example:

    >>> float(LogitOrderLoss(Scale.range(0, 3))([0], [[2.0, 1.0, 1.5]]))
    0.5
    """

    default_link = "logit"

    def of_draws(self, values: Tensor, logits: Tensor) -> Tensor:
        return ops.sum(ops.relu(logits[..., 1:] - logits[..., :-1]), axis=-1)
