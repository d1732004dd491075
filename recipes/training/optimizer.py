"""The optimizer and its schedule."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor
from recipes import backbones
from recipes.config.experiment import ExperimentConfig

_HEAD_RATE = 1e-3


def make_optimizer(config: ExperimentConfig, steps: int, head_variables: Sequence[Any]) -> Any:
    trainer = config.trainer
    rate, factor = trainer.learning_rate, trainer.head_rate_factor
    if rate is None:
        rate = backbones.learning_rate(config.model.backbone)
        factor = _HEAD_RATE / rate if factor is None else factor
    if trainer.schedule == "one_cycle":
        rising = min(round(trainer.warmup * steps), steps - 1)
        schedule = keras.optimizers.schedules.CosineDecay(
            rate / 25 if rising else rate, steps - rising, warmup_target=rate, warmup_steps=rising
        )
    elif trainer.decay_at:
        last_steps = sorted(math.ceil(share * steps) - 1 for share in trainer.decay_at)
        rates = [rate / 10**index for index in range(len(last_steps) + 1)]
        schedule = keras.optimizers.schedules.PiecewiseConstantDecay(last_steps, rates)
    else:
        schedule = rate
    return FusedOptimizer(
        schedule,
        adam=trainer.optimizer == "adam",
        momentum=trainer.momentum,
        decay=trainer.weight_decay,
        rate_factors={}
        if factor is None
        else {variable.path: factor for variable in head_variables},
    )


class FusedOptimizer(keras.optimizers.Optimizer):
    """Adam, or SGD with momentum, through TensorFlow's one-pass kernels, with a rate by variable.

    Keras's own take a pass over the weights for each arithmetic step, and have one rate. Weight
    decay is AdamW's for Adam and the classic penalty for SGD, and spares biases and norms.
    """

    def __init__(
        self,
        learning_rate: Any,
        adam: bool,
        momentum: float,
        decay: float,
        rate_factors: dict[str, float],
    ) -> None:
        super().__init__(learning_rate, name="fused")
        self.adam = adam
        self.momentum = momentum
        self.decay = decay
        self.rate_factors = rate_factors

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self.first = self.add_optimizer_variables(variables, "first_moment")
        self.second = self.add_optimizer_variables(variables if self.adam else [], "second_moment")
        self.factors = [self.rate_factors.get(variable.path, 1.0) for variable in variables]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        weights = variable.value if isinstance(variable, keras.Variable) else variable
        gradient = tf.cast(tf.convert_to_tensor(gradient), "float32")
        rate = tf.cast(learning_rate, "float32") * self.factors[index]
        decays = self.decay and len(variable.shape) > 1
        if not self.adam:
            tf.raw_ops.ResourceApplyMomentum(
                var=weights.handle,
                accum=self.first[index].value.handle,
                lr=rate,
                grad=gradient + self.decay * weights if decays else gradient,
                momentum=self.momentum,
            )
            return
        if decays:
            weights.assign(weights * (1 - rate * self.decay))
        step = tf.cast(self.iterations + 1, "float32")
        tf.raw_ops.ResourceApplyAdam(
            var=weights.handle,
            m=self.first[index].value.handle,
            v=self.second[index].value.handle,
            beta1_power=self.momentum**step,
            beta2_power=0.999**step,
            lr=rate,
            beta1=self.momentum,
            beta2=0.999,
            epsilon=1e-8,
            grad=gradient,
        )
