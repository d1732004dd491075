"""The statistics that the summary and the plots share. One that is undefined is NaN."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

RISK_COVERAGE_POINTS = 50


def check_vectors(**arrays: Any) -> None:
    """Refuses arrays, `None` aside, that are empty or would broadcast against each other."""
    shapes = {name: np.shape(array) for name, array in arrays.items() if array is not None}
    first = next(iter(shapes.values()))
    if len(first) != 1 or not first[0] or len(set(shapes.values())) > 1:
        raise ValueError(f"Expected one shape (n,), with n at least 1. Received: shapes {shapes}")


def vectors(**arrays: ArrayLike) -> list[np.ndarray]:
    """The arrays as float64, after `check_vectors`."""
    check_vectors(**arrays)
    return [np.asarray(array, "float64") for array in arrays.values()]


def varies(values: np.ndarray) -> bool:
    """Whether the rows are finite and not all the same."""
    return bool(len(values) and np.isfinite(values).all() and (values != values[0]).any())


def subset(count: int, limit: int) -> np.ndarray:
    """At most `limit` of the indices below `count`, drawn at random but the same each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def spearman(uncertainty: np.ndarray, errors: np.ndarray) -> float:
    if not (varies(uncertainty) and varies(errors)):
        return math.nan
    return float(stats.spearmanr(uncertainty, errors).statistic)


def pearson(labels: np.ndarray, predictions: np.ndarray) -> float:
    if not (varies(labels) and varies(predictions)):
        return math.nan
    return float(np.corrcoef(labels, predictions)[0, 1])


def trade_off(doubt: np.ndarray, met: np.ndarray) -> dict[str, np.ndarray]:
    """The shares passed by `doubt < limit`, of the examples that are `met` and of the others."""
    others = np.sort(doubt[~met])
    places = (np.linspace(0, 1, 101) ** 2 * (len(others) - 1)).astype(int)  # Closer at low risks.
    limits = np.unique(others[places])
    return {
        "limit": limits,
        "wrongly_passed": np.searchsorted(others, limits) / len(others),
        "rightly_passed": np.searchsorted(np.sort(doubt[met]), limits) / met.sum(),
    }


def errors_by_sureness(uncertainty: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The errors from surest to least sure.

    Equally sure examples each get their mean error, so the order of the data has no effect.
    """
    _, group, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return np.repeat(np.bincount(group, errors) / counts, counts)


def surer_half_mae(uncertainty: np.ndarray, errors: np.ndarray) -> float:
    return float(errors_by_sureness(uncertainty, errors)[: max(1, len(errors) // 2)].mean())


def deciles(uncertainty: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
    """Ten groups from surest to least sure, or one an example if there are fewer."""
    count = min(10, len(errors))
    groups = np.array_split(errors_by_sureness(uncertainty, errors), count)
    levels = np.array_split(np.sort(uncertainty), count)
    return {
        "examples": np.array([len(group) for group in groups]),
        "uncertainty": np.array([level.mean(dtype="float64") for level in levels]),
        "mae": np.array([group.mean() for group in groups]),
    }


def kendall_tau(decile_mae: np.ndarray) -> float:
    """Kendall's tau-b of the deciles' errors with their order. Li et al. (2021), Fig. 3."""
    # Means of equal errors can differ in their last bits, and must still tie.
    mae = decile_mae.astype("float32")
    if not varies(mae):
        return math.nan
    return float(stats.kendalltau(np.arange(len(mae)), mae).statistic)


def risk_coverage(std: np.ndarray, errors: np.ndarray) -> dict[str, np.ndarray]:
    """The share accepted by `std <= max_std` and its error, for a range of `max_std`.

    `best_mae` is the error of that share if the smallest errors were accepted first.
    """
    order = np.argsort(std)
    ranks = np.ceil(np.arange(1, RISK_COVERAGE_POINTS + 1) * len(std) / RISK_COVERAGE_POINTS)
    max_std = np.unique(std[order][ranks.astype(int) - 1])
    counts = np.searchsorted(std[order], max_std, side="right")
    return {
        "max_std": max_std,
        "accepted_share": counts / len(std),
        "mae": np.cumsum(errors[order])[counts - 1] / counts,
        "best_mae": np.cumsum(np.sort(errors))[counts - 1] / counts,
    }


def at_most(left: ArrayLike, right: ArrayLike) -> np.ndarray:
    """`left <= right` in the model's float32, where a label of 0.1 equals a bound of 0.1."""
    return np.asarray(left, "float32") <= np.asarray(right, "float32")


def constant_width(errors: np.ndarray, count: int) -> float:
    """The narrowest width that, centred on each prediction, holds `count` labels."""
    return 2 * float(np.sort(errors)[count - 1]) if count else 0.0


def share_raised(by_radius: np.ndarray) -> float:
    """The share of columns whose last row is above their first."""
    if len(by_radius) < 2 or not by_radius.size or not np.isfinite(by_radius).all():
        return math.nan
    return float(np.mean(by_radius[-1] > by_radius[0]))


def share_in_order(values: np.ndarray) -> float:
    """The share of neighbours along the last axis that decrease, as thresholds' logits should."""
    steps = np.diff(values)
    return float(np.mean(steps < 0)) if steps.size and np.isfinite(steps).all() else math.nan
