"""The learning rate schedule that the recipes train with, for `model.fit` too."""

from typing import Any

import keras
from keras import ops

from keras_poe.tensors import Tensor, check_count, check_not_negative


def rising_steps(steps: int, warmup: float) -> int:
    """The share `warmup` of the steps, leaving at least one for the fall."""
    return min(round(warmup * steps), steps - 1)


@keras.saving.register_keras_serializable(package="keras_poe")
class LinearCycle(keras.optimizers.schedules.LearningRateSchedule):
    """A rate that rises in a line to its peak, then falls in a line to 0.

    Args:
        peak: The highest rate.
        steps: The number of batches in the whole training. Later ones have a rate of 0.
        warmup: The share of the steps in which the rate rises.

    Example:

    >>> [float(LinearCycle(4.0, steps=5, warmup=0.2)(step)) for step in range(6)]
    [2.0, 4.0, 3.0, 2.0, 1.0, 0.0]
    """

    def __init__(self, peak: float, steps: int, warmup: float = 0.05) -> None:
        check_not_negative(peak=peak)
        check_count(steps=steps)
        if not 0 <= warmup <= 1:
            raise ValueError(f"`warmup` must be a share from 0 to 1. Received: warmup={warmup}")
        self.peak = peak
        self.steps = int(steps)
        self.warmup = warmup

    def __call__(self, step: Tensor) -> Tensor:
        step, rising = ops.cast(step, "float32"), rising_steps(self.steps, self.warmup)
        share = ops.minimum((step + 1) / (rising + 1), (self.steps - step) / (self.steps - rising))
        return self.peak * ops.maximum(share, 0.0)

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "steps": self.steps, "warmup": self.warmup}
