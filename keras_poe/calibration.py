"""Fitting a temperature, conformal intervals and an abstention rule to held-out examples."""

import dataclasses
import math
import warnings
from fractions import Fraction

import numpy as np
from keras import ops
from scipy import optimize

from keras_poe import decoding, links
from keras_poe.errors import UserError
from keras_poe.scale import Scale, covered
from keras_poe.tensors import Tensor

_WHOLE_SCALE_PRICE = -1.0


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What `calibrate` found for one target.

    Attributes:
        coverage: The promised chance that an interval holds its label.
        temperature: What the logits are divided by.
        price: The probability that a unit of width must add to be part of an interval.
        tolerable_error: The mean absolute error wanted of accepted predictions, or `None`.
        max_std: Predictions with at most this deviation are accepted; negative if none can be.
        accepted_share: The share of the calibration examples that this accepts.
    """

    coverage: float
    temperature: float
    price: float
    tolerable_error: float | None = None
    max_std: float | None = None
    accepted_share: float | None = None

    def to_vector(self) -> np.ndarray:
        return np.array([value or 0.0 for value in dataclasses.astuple(self)], "float32")

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> "Calibration | None":
        """The inverse of `to_vector`. Zeros stand for no calibration."""
        values = [float(str(value)) for value in vector.astype("float32")]
        if not values[0]:
            return None
        return cls(*values) if values[3] else cls(*values[:3])


def examples_needed(coverage: float) -> int:
    """The fewest calibration examples that can promise `coverage`."""
    if not 0 < coverage < 1:
        raise ValueError(f"`coverage` must lie between 0 and 1. Received: coverage={coverage}")
    return math.ceil(_exact(coverage) / (1 - _exact(coverage)))


def examples_to_cover(count: int, coverage: float, target: str = "") -> int:
    """The finite-sample conformal quantile, ⌈(count + 1) coverage⌉."""
    if count < examples_needed(coverage):
        raise UserError(
            f"A coverage of {coverage:g} needs at least {examples_needed(coverage)} calibration "
            f"examples. Received: {count}{target and f' with a label for `{target}`'}"
        )
    return math.ceil((count + 1) * _exact(coverage))


def reachable_coverage(values: np.ndarray, scale: Scale, coverage: float) -> float:
    """`coverage`; or less, with a warning, if too many labels lie beyond any interval."""
    inside = int(covered(values, scale.low, scale.high, scale.slack).sum())
    if inside >= examples_to_cover(len(values), coverage):
        return coverage
    most = math.floor(100 * inside / (len(values) + 1)) / 100
    cause = f"{len(values) - inside} of {len(values)} calibration labels lie beyond {scale!r}"
    if most < coverage / 2:
        raise UserError(f"Cannot calibrate: {cause}. Train on a scale that holds them.")
    warnings.warn(f"{cause}, so intervals promise {most:.0%}, not {coverage:.0%}.", stacklevel=2)
    return most


def fit_temperature(logits: Tensor, values: Tensor, scale: Scale, link: str) -> float:
    """The temperature with the least cross-entropy over thresholds, from 1/8 to 8."""
    exceeds = scale.exceeds(values) > 0

    def crossentropy(log_temperature: float) -> float:
        probabilities = links.get(link).probabilities(logits, scale, math.exp(log_temperature))
        loss = -ops.sum(ops.log(ops.where(exceeds, *links.sides(probabilities)) + 1e-6))
        # A weak prior: a few examples, all predicted right, must not sharpen it without end.
        return float(loss) + log_temperature**2

    bounds = (-math.log(8), math.log(8))
    best = optimize.minimize_scalar(crossentropy, bounds=bounds, options={"xatol": 1e-3})
    return math.exp(best.x)


def fit_price(
    probabilities: Tensor, prediction: Tensor, values: Tensor, scale: Scale, coverage: float
) -> float:
    """The highest price at which the conformal quantile of the examples is still covered.

    Intervals are nested in the price, so this is split-conformal prediction. Labels beyond the
    scale count as misses.
    """
    wanted = examples_to_cover(len(values), coverage)

    def enough(price: float) -> bool:
        bounds = intervals(probabilities, prediction, scale, price, coverage)
        return int(covered(values, *bounds, scale.slack).sum()) >= wanted

    low, high = math.log(1e-5), math.log(1e4)
    if not enough(math.exp(low)):
        return _WHOLE_SCALE_PRICE
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if enough(math.exp(middle)) else (low, middle)
    # Step off the deciding example's edge, where rounding in an export could drop it.
    return math.exp(low - 5e-4)


def intervals(
    probabilities: Tensor, prediction: Tensor, scale: Scale, price: Tensor, coverage: Tensor
) -> tuple[Tensor, Tensor]:
    return decoding.interval(probabilities, prediction, scale, price, core=coverage / 2)


def abstention_threshold(
    std: np.ndarray, errors: np.ndarray, tolerable_error: float
) -> tuple[float, float]:
    """The largest deviation to accept for a tolerable mean error, and the share that keeps.

    The accepted examples' mean absolute error, plus one standard error, is within
    `tolerable_error`. Where no threshold achieves that, the result is `(-1.0, 0.0)`.

    Example:

    >>> abstention_threshold(np.arange(6.0), np.array([1, 1, 1, 1, 1, 9]), 2.0)
    (4.5, 0.8333333333333334)
    """
    if not 0 < tolerable_error < math.inf:
        raise ValueError(
            f"`tolerable_error` must be positive. Received: tolerable_error={tolerable_error}"
        )
    order = np.argsort(std, kind="stable")
    std, errors = np.asarray(std, "float64")[order], np.abs(np.asarray(errors, "float64"))[order]
    counts = np.arange(1, len(std) + 1)
    means = np.cumsum(errors) / counts
    variances = np.maximum(np.cumsum(errors**2) / counts - means**2, 0)
    following = np.append(std[1:], std[-1] * 1.01 + 1e-6)
    usable = (following > std) & (counts >= min(5, len(std)))
    good = np.flatnonzero(usable & (means + np.sqrt(variances / counts) <= tolerable_error))
    if not good.size:
        return -1.0, 0.0
    last = good[-1]
    return float(std[last] + following[last]) / 2, float(counts[last] / len(std))


def _exact(coverage: float) -> Fraction:
    # In floats, 0.9 / (1 - 0.9) is above 9.
    return Fraction(str(coverage))
