"""The optimizer that the recipes train with, for `model.fit` too."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from keras_poe.tensors import Tensor, check_choice, check_not_negative

METHODS = ("muon", "adam", "sgd")
# Muon's cost grows with the cube of a kernel's filters. Wider kernels gained nothing from it.
MAX_MUON_FILTERS = 256
_MUON_MOMENTUM = 0.8
_MUON_STEP = 0.5  # The root mean square of an update, in learning rates.
_EPSILON = 1e-8


@keras.saving.register_keras_serializable(package="keras_poe")
class FusedOptimizer(keras.optimizers.Optimizer):
    """Muon, Adam or SGD, with a rate of its own for an `OrdinalRegressor`'s heads.

    Adam and SGD run through TensorFlow's one-pass kernels; Keras's own take a pass over the
    weights for each arithmetic step.

    Args:
        learning_rate: A number or a schedule.
        method: `"adam"`; `"sgd"`, with momentum; or `"muon"`, which is Adam except that 2D
            convolutions wider than 1x1, with up to 256 filters, take orthogonalized steps
            (Jordan et al. 2024).
        momentum: SGD's momentum, or Adam's β₁.
        weight_decay: AdamW's, or the classic penalty for SGD. Biases and norms are spared.
        head_rate_factor: The heads' rate, as a multiple of `learning_rate`.
        muon_dtype: The precision of Muon's products. `"bfloat16"` is faster on hardware that
            has it.

    Example:

    >>> weights = keras.Variable([1.0])
    >>> _ = FusedOptimizer(0.25).apply([2 * weights], [weights])
    >>> round(float(weights[0]), 3)
    0.75
    """

    def __init__(
        self,
        learning_rate: Any = 1e-3,
        method: str = "muon",
        momentum: float = 0.9,
        weight_decay: float | None = None,
        head_rate_factor: float = 1.0,
        muon_dtype: str = "float32",
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, **kwargs)
        check_choice("method", method, METHODS)
        check_choice("muon_dtype", muon_dtype, ("float32", "bfloat16"))
        check_not_negative(weight_decay=weight_decay or 0, head_rate_factor=head_rate_factor)
        if not 0 <= momentum < 1:
            raise ValueError(f"`momentum` must be from 0 to below 1. Received: momentum={momentum}")
        self.method = method
        self.momentum = momentum
        self.head_rate_factor = head_rate_factor
        self.muon_dtype = muon_dtype

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._first = self.add_optimizer_variables(variables, "first_moment")
        self._second = [
            self.add_variable_from_reference(variable, "second_moment")
            if self.method != "sgd" and not self._takes_muon(variable)
            else None
            for variable in variables
        ]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        original, first = self._trainable_variables[index], self._first[index].value
        weights = variable.value if isinstance(variable, keras.Variable) else variable
        gradient = tf.cast(tf.convert_to_tensor(gradient), weights.dtype)
        rate = tf.cast(learning_rate, weights.dtype)
        if getattr(original, "in_head", False):
            rate *= self.head_rate_factor
        if (factor := getattr(original, "rate_factor", 1.0)) != 1:  # From `build_backbone`.
            rate *= factor
        if self.weight_decay and len(weights.shape) > 1 and self._use_weight_decay(original):
            if self.method == "sgd":
                gradient += self.weight_decay * weights
            else:
                weights.assign(weights * (1 - rate * self.weight_decay))
        common = {"var": weights.handle, "lr": rate, "grad": gradient}
        if self.method == "sgd":
            tf.raw_ops.ResourceApplyMomentum(accum=first.handle, momentum=self.momentum, **common)
        elif self._takes_muon(weights):
            velocity = _MUON_MOMENTUM * first + gradient
            first.assign(velocity)
            direction = orthogonalize(gradient + _MUON_MOMENTUM * velocity, self.muon_dtype)
            weights.assign_sub(rate * _MUON_STEP * direction)
        else:
            step = tf.cast(self.iterations + 1, weights.dtype)
            tf.raw_ops.ResourceApplyAdam(
                m=first.handle,
                v=self._second[index].value.handle,
                beta1_power=self.momentum**step,
                beta2_power=0.999**step,
                beta1=self.momentum,
                beta2=0.999,
                epsilon=_EPSILON,
                **common,
            )

    def _takes_muon(self, variable: Any) -> bool:
        shape = tuple(variable.shape)
        spatial = len(shape) == 4 and math.prod(shape[:2]) > 1
        # A depthwise kernel ends in 1, and its channels have nothing to be orthogonal to.
        return self.method == "muon" and spatial and 1 < shape[-1] <= MAX_MUON_FILTERS

    def _apply_weight_decay(self, variables: Sequence[Any]) -> None:
        """Left to `update_step`, which knows each variable's rate."""

    def get_config(self) -> dict[str, Any]:
        names = ("method", "momentum", "head_rate_factor", "muon_dtype")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def orthogonalize(kernel: Tensor, dtype: str = "float32") -> Tensor:
    """The kernel with its larger singular values made about equal, at a root mean square of 1.

    It takes three of Muon's Newton-Schulz steps. They run on the small matrix of products between
    filters, so only two products are of the kernel's size.
    """
    filters = kernel.shape[-1]
    matrix = tf.cast(tf.reshape(kernel, (-1, filters)), dtype)
    gram = tf.cast(tf.matmul(matrix, matrix, transpose_a=True), kernel.dtype)
    # Scaled twice, since the squares in the norm could otherwise underflow.
    gram = tf.math.divide_no_nan(gram, tf.linalg.trace(gram))
    gram = tf.cast(tf.math.divide_no_nan(gram, tf.norm(gram)), dtype)
    identity = transform = tf.eye(filters, dtype=dtype)
    for _ in range(3):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * (gram @ gram)
        transform, gram = transform @ factor, factor @ gram @ factor
    result = tf.cast(tf.reshape(matrix @ transform, kernel.shape), kernel.dtype)
    return result * (1 / (tf.sqrt(tf.reduce_mean(tf.square(result))) + _EPSILON))
