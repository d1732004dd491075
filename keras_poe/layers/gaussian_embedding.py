"""The probabilistic embedding of Li et al. (2021)."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe import gaussians
from keras_poe.layers.fitted import FittedLayer
from keras_poe.tensors import Tensor, check_choice, check_count

# Keeps the variance and its inverse, which the symmetric KL multiplies, within float32.
_MAX_LOG_VARIANCE = 20.0


@keras.saving.register_keras_serializable(package="keras_poe")
class GaussianEmbedding(FittedLayer):
    """Turns features into a Gaussian with a diagonal covariance. Li et al. (2021), Eq. 9.

    The layer draws nothing. `GaussianDense` and `OrderedBiasDense` take its output as it is.

    Args:
        units: The embedding's size, D. With `None`, the features themselves are the mean.
        activation: The activation of the mean's dense layer.
        noise: `"learned"` lets training set the variance. `"normalized"` is the paper's batch
            norm without scale or offset, which holds the variance near `initial_std ** 2`.
            `"drift"` holds it there in training; then `OrdinalRegressor` fits it to predict how
            far damage to an image has moved its embedding.
        initial_std: The typical deviation before training. The paper's is 1.

    Call arguments:
        inputs: Features of shape `(batch, features)`.
        training: Whether the batch norm uses the statistics of the (global) batch.

    Output shape:
        `(batch, 2, units)`: the mean, then the log variance. It is float32 under any policy.

    Example:

    >>> layer = GaussianEmbedding(16)
    >>> embedding = layer(np.ones((4, 32), "float32"))
    >>> tuple(embedding.shape)
    (4, 2, 16)
    >>> tuple(layer.distribution(embedding).sample(50).shape)
    (50, 4, 16)
    """

    def __init__(
        self,
        units: int | None = None,
        activation: Any = "relu",
        noise: str = "learned",
        initial_std: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if units is not None:
            check_count(units=units)
        check_choice("noise", noise, ("learned", "normalized", "drift"))
        if not initial_std > 0:
            raise ValueError(f"`initial_std` must be positive. Received: initial_std={initial_std}")
        self.units = units
        self.activation = keras.activations.get(activation)
        self.noise = noise
        self.initial_std = initial_std
        self.input_spec = keras.InputSpec(ndim=2)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        units = self.units or input_shape[-1]
        self.mean = self.norm = None
        if self.units is not None:
            self.mean = keras.layers.Dense(
                units, self.activation, dtype=self.dtype_policy, name="mean"
            )
            self.mean.build(input_shape)
        if self.noise == "drift":
            self.center = self.fitted_weight("center", input_shape[-1])
            self.slopes = self.fitted_weight("slopes", 2 * input_shape[-1], 1)
            self.offset = self.fitted_weight("offset")
            return
        normalized = self.noise == "normalized"
        self.log_variance = keras.layers.Dense(
            units,
            use_bias=not normalized,
            kernel_initializer=keras.initializers.VarianceScaling(1.0 if normalized else 1e-2),
            dtype="float32",
            name="log_variance",
        )
        self.log_variance.build(input_shape)
        if normalized:
            self.norm = keras.layers.BatchNormalization(
                momentum=0.9,
                center=False,
                scale=False,
                synchronized=True,
                dtype="float32",
                name="norm",
            )
            self.norm.build((None, units))

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        mean = inputs if self.mean is None else self.mean(inputs)
        mean, features = ops.cast(mean, "float32"), ops.cast(inputs, "float32")
        if self.noise != "drift":
            log_variance = self.log_variance(features)
        elif training:
            self.set_drift(None)
            log_variance = ops.zeros_like(mean)
        else:
            centered = features - self.center
            drift = ops.matmul(ops.concatenate([centered, ops.abs(centered)], axis=1), self.slopes)
            log_variance = ops.tile(drift + self.offset, (1, mean.shape[-1]))
        if self.norm is not None:
            log_variance = self.norm(log_variance, training=training)
        log_variance = log_variance + 2 * math.log(self.initial_std)
        log_variance = ops.clip(log_variance, -_MAX_LOG_VARIANCE, _MAX_LOG_VARIANCE)
        return ops.stack([mean, log_variance], axis=1)

    def set_drift(self, fitted: tuple[Any, Any, Any] | None) -> None:
        """The features' centre; slopes on their offsets from it, then on the sizes; a bias."""
        if fitted is not None:
            self.center.assign(fitted[0])
        _, slopes, offset = fitted or (None, np.zeros(self.slopes.shape), 0.0)
        self.slopes.assign(np.reshape(slopes, (-1, 1)))
        self.offset.assign(offset)

    @staticmethod
    def distribution(output: Tensor) -> Any:
        """The layer's output as a `tfp.distributions.MultivariateNormalDiag`."""
        return gaussians.distribution(output)

    @staticmethod
    def score(output: Tensor) -> Tensor:
        """The paper's unitless uncertainty score: the harmonic mean of σ, shape `(batch,)`."""
        return gaussians.harmonic_mean_score(output)

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return (input_shape[0], 2, self.units or input_shape[-1])

    def compute_output_spec(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), dtype="float32")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "noise": self.noise,
            "initial_std": self.initial_std,
        }
