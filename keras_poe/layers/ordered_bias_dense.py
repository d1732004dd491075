"""The order-regularized threshold classifiers of Guo et al. (2021)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe.layers.gaussian_dense import GaussianDense
from keras_poe.tensors import Tensor, check_choice, check_not_negative


@keras.saving.register_keras_serializable(package="keras_poe")
class OrderedBiasDense(GaussianDense):
    """Threshold logits whose planes are kept nearly parallel and whose biases are kept in order.

    It adds the similar-weights (Eq. 6) and differential-bias (Eq. 7) penalties to the model's
    loss. The defaults are the paper's for MORPH and MPIIGaze. Inputs, outputs and further
    arguments are those of `GaussianDense`.

    Args:
        units: The number of thresholds, N.
        min_gap: The least wanted gap between neighbouring biases, m_min.
        max_gap: The greatest, m_max, or `None` for no bound (Table 3).
        plane_weight: The weight of Eq. 6, λ_p.
        gap_weight: The weight of Eq. 7, λ_Δ.
        norm_variance_weight: The weight of the norms' variance within Eq. 6, α_var.
        planes: `"free"`; `"unit_norm"` or `"equal_norm"`, where all norms are 1 or one learned
            value (Table 2); or `"shared"`, one plane for all thresholds (B.Only, CORAL).
        biases: What is stored. `"gaps"`: the middle bias and the gaps Δb (Eq. 9). `"direct"`:
            each bias (Table 3). `"positive_gaps"`: gaps through a softplus, so that order is
            certain. `"none"`: no bias (W.Only).
        initial_gap: The gaps before training. The default is `min_gap`.

    Attributes:
        kernel: The planes' weights, shape `(features, units)`.
        bias: The biases, shape `(units,)`.
        gaps: `bias[:-1] - bias[1:]`.

    Example:

    >>> layer = OrderedBiasDense(3)
    >>> layer(np.zeros((1, 8), "float32")).numpy()
    array([[ 0.5,  0. , -0.5]], dtype=float32)
    """

    def __init__(
        self,
        units: int,
        min_gap: float = 0.5,
        max_gap: float | None = 1.0,
        plane_weight: float = 0.5,
        gap_weight: float = 0.01,
        norm_variance_weight: float = 0.2,
        planes: str = "free",
        biases: str = "gaps",
        initial_gap: float | None = None,
        link: str = "logit",
        **kwargs: Any,
    ) -> None:
        super().__init__(units, link=link, **kwargs)
        if not 0 < min_gap <= (min_gap if max_gap is None else max_gap):
            raise ValueError(
                "`min_gap` must be positive and at most `max_gap`. "
                f"Received: min_gap={min_gap}, max_gap={max_gap}"
            )
        check_not_negative(
            plane_weight=plane_weight,
            gap_weight=gap_weight,
            norm_variance_weight=norm_variance_weight,
        )
        check_choice("planes", planes, ("free", "unit_norm", "equal_norm", "shared"))
        check_choice("biases", biases, ("gaps", "direct", "positive_gaps", "none"))
        check_choice("link", link, ("logit", "probit", "cloglog"))
        self.min_gap = min_gap
        self.max_gap = max_gap
        self.plane_weight = plane_weight
        self.gap_weight = gap_weight
        self.norm_variance_weight = norm_variance_weight
        self.planes = planes
        self.biases = biases
        self.initial_gap = initial_gap

    def build(self, input_shape: tuple[Any, ...]) -> None:
        # The penalties are regularizers, because replicas share the list that `add_loss` fills.
        self.stored_kernel = self.add_weight(
            shape=(input_shape[-1], 1 if self.planes == "shared" else self.units),
            initializer=self.kernel_initializer,
            name="kernel",
        )
        if "plane" in self.penalty_names:
            self.stored_kernel.regularizer = lambda _: self._plane_penalty()
        if self.planes == "equal_norm":
            self.norm = self.add_weight(shape=(), initializer="ones", name="norm")
        gap = self.min_gap if self.initial_gap is None else self.initial_gap
        initial = self._to_stored(gap * (self.units // 2 - np.arange(self.units)))
        self.stored_bias = [
            self.add_weight(
                shape=value.shape, initializer=keras.initializers.Constant(value), name=name
            )
            for name, value in initial.items()
        ]
        if "gap" in self.penalty_names:
            self.stored_bias[-1].regularizer = lambda _: self._gap_penalty()

    @property
    def kernel(self) -> Tensor:
        kernel = ops.convert_to_tensor(self.stored_kernel)
        if self.planes == "shared":
            return ops.tile(kernel, (1, self.units))
        if self.planes == "free":
            return kernel
        directions = kernel / _norms(kernel)
        return directions * self.norm if self.planes == "equal_norm" else directions

    @property
    def gaps(self) -> Tensor:
        if len(self.stored_bias) < 2:
            return self.bias[:-1] - self.bias[1:]
        gaps = ops.convert_to_tensor(self.stored_bias[1])
        return ops.softplus(gaps) if self.biases == "positive_gaps" else gaps

    @property
    def bias(self) -> Tensor:
        if self.biases == "none":
            return ops.zeros((self.units,))
        stored = ops.convert_to_tensor(self.stored_bias[0])
        if len(self.stored_bias) == 1:
            return stored
        drop = ops.concatenate([ops.zeros((1,)), ops.cumsum(self.gaps)])
        return stored + (drop[self.units // 2] - drop)

    def set_bias(self, bias: np.ndarray) -> None:
        values = self._to_stored(np.asarray(bias)).values()
        for variable, value in zip(self.stored_bias, values, strict=True):
            variable.assign(value)

    @property
    def penalty_names(self) -> list[str]:
        weights = {
            "plane": self.plane_weight * (self.planes != "shared"),
            "gap": self.gap_weight * (self.biases != "none"),
        }
        return [name for name, weight in weights.items() if weight and self.units > 1]

    def penalties(self) -> dict[str, Tensor]:
        terms = {"plane": self._plane_penalty, "gap": self._gap_penalty}
        # Keras leaves out the regularizers of frozen weights.
        return {name: terms[name]() for name in self.penalty_names if self.trainable}

    def _plane_penalty(self) -> Tensor:
        """λ_p times Eq. 6. The sum of all cosines is the squared norm of the summed directions."""
        kernel, n = self.kernel, self.units
        norms = _norms(kernel)
        cosines = ops.sum(ops.square(ops.sum(kernel / norms, axis=1))) - n
        return self.plane_weight * (
            1 - cosines / (n * n - n) + self.norm_variance_weight * ops.var(norms)
        )

    def _gap_penalty(self) -> Tensor:
        """λ_Δ times Eq. 7."""
        outside = ops.relu(self.min_gap - self.gaps)
        if self.max_gap is not None:
            outside += ops.relu(self.gaps - self.max_gap)
        return self.gap_weight * ops.sum(outside)

    def _to_stored(self, bias: np.ndarray) -> dict[str, np.ndarray]:
        if self.biases == "none":
            return {}
        if self.biases == "direct" or self.units == 1:
            return {"bias": bias}
        gaps = -np.diff(bias)
        if self.biases == "positive_gaps":
            gaps = np.maximum(gaps, 1e-3)
            gaps = gaps + np.log(-np.expm1(-gaps))
        return {"middle_bias": bias[self.units // 2, None], "gaps": gaps}

    def get_config(self) -> dict[str, Any]:
        penalties = ("min_gap", "max_gap", "plane_weight", "gap_weight", "norm_variance_weight")
        names = (*penalties, "planes", "biases", "initial_gap")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _norms(kernel: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(kernel), axis=0) + 1e-12)
