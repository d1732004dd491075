"""Ridge regression with its penalty chosen by leaving one example out, in closed form."""

from typing import NamedTuple

import numpy as np

_PENALTIES = np.logspace(-5, 2, 29)  # As shares of the features' total sum of squares.


class Ridge(NamedTuple):
    """`features @ weights + intercept`, and each example's prediction by a fit without it."""

    weights: np.ndarray
    intercept: float
    left_out: np.ndarray


def fit(features: np.ndarray, values: np.ndarray) -> Ridge:
    """For features `(n, d)` and values `(n,)`, with n from 2 to a few thousand."""
    features, values = np.asarray(features, "float64"), np.asarray(values, "float64")
    center, mean = features.mean(axis=0), values.mean()
    centered = features - center
    energies, axes = np.linalg.eigh(centered @ centered.T)
    energies, products, squares = np.maximum(energies, 0), axes.T @ (values - mean), np.square(axes)

    def left_out(penalty: float) -> np.ndarray:
        kept = energies / (energies + penalty)
        leverage = squares @ kept + 1 / len(values)
        return values - (values - mean - axes @ (kept * products)) / (1 - leverage)

    penalties = _PENALTIES * (energies.sum() + 1e-12)
    best = min(penalties, key=lambda penalty: np.square(left_out(penalty) - values).sum())
    weights = centered.T @ (axes @ (products / (energies + best)))
    return Ridge(weights, float(mean - center @ weights), left_out(best))
