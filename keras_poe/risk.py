"""Finite-sample bounds on what a rule lets through, for examples that may share subjects."""

import math
from typing import Any

import numpy as np

from keras_poe.errors import UserError

CONFIDENCE = 0.9  # The chance, over calibration sets, that a rule keeps its promise.
# The shares of its capital that the betting test stakes, and the weight of each.
_STAKES, _STAKE_WEIGHTS = np.array([0.98, 0.5, 0.2, 0.05]), np.array([0.55, 0.2, 0.15, 0.1])


def numbered(subjects: Any, count: int) -> np.ndarray:
    """A number for each example's subject. An example with none, or with "", is its own."""
    names = np.full(count, "") if subjects is None else np.asarray(subjects).astype(str)
    if names.shape != (count,):
        raise ValueError(
            f"`subjects` must name one for each of {count} examples. Received: {names.shape}"
        )
    numbers = np.where(names == "", -1 - np.arange(count), np.unique(names, return_inverse=True)[1])
    return np.unique(numbers, return_inverse=True)[1]


def design_effect(values: np.ndarray, subjects: np.ndarray) -> float:
    """How many examples are worth one independent example, for the mean of `values`."""
    deviations, groups = values - np.mean(values), np.unique(subjects, return_inverse=True)[1]
    totals, count = np.bincount(groups, deviations), len(values)
    if len(totals) in (1, count) or not deviations.any():
        return 1.0
    between = np.square(totals).sum() * len(totals) / (len(totals) - 1)
    return max(1.0, between / (np.square(deviations).sum() * count / (count - 1)))


def standard_error(values: np.ndarray, subjects: np.ndarray) -> float:
    """Of the mean of `values`; NaN for fewer than two."""
    if len(values) < 2:
        return math.nan
    return math.sqrt(np.var(values, ddof=1) * design_effect(values, subjects) / len(values))


def examples_to_bound(risk: float) -> int:
    """The fewest independent examples that can show a chance to be at most `risk`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - risk))


def passing_limit(scores: np.ndarray, risk: float, subjects: np.ndarray) -> float | None:
    """The limit below which at most `risk` of such scores fall; `None` if they are too few.

    It is an order statistic, as in Tong, Feng and Li (2018).
    """
    from scipy import stats  # Predicting through an export need not wait for it.

    worth = int(len(scores) / design_effect(stats.rankdata(scores), subjects)) if len(scores) else 0
    allowed = int(np.sum(stats.binom.cdf(np.arange(worth), worth, risk) <= 1 - CONFIDENCE)) - 1
    if allowed < 0:
        return None
    # A step away from the deciding example, which rounding in an export could let through.
    return float(np.sort(scores)[allowed * len(scores) // worth]) * (1 - 1e-3)


def abstention_threshold(
    std: np.ndarray, errors: np.ndarray, tolerable_error: float, span: float, subjects: Any = None
) -> tuple[float, float]:
    """The largest deviation to accept for a tolerable mean error, and the share that keeps.

    Each limit is tested by betting (Waudby-Smith and Ramdas 2024), which assumes only that no
    error exceeds `span`. Limits are tried in fixed sequences (Angelopoulos et al. 2025), until
    one fails. Where none passes, the result is `(-1.0, 0.0)`.

    Example:

    >>> abstention_threshold(np.arange(100.0), np.repeat([0, 4], 50), 1.0, span=4)
    (52.5, 0.53)
    """
    if not 0 < tolerable_error < math.inf:
        raise UserError(
            f"`tolerable_error` must be positive. Received: tolerable_error={tolerable_error}"
        )
    order, count = np.argsort(std, kind="stable"), len(std)
    std, errors = np.asarray(std, "float64")[order], np.abs(np.asarray(errors, "float64"))[order]
    following = np.append(std[1:], std[-1] * 1.01 + 1e-6)
    ends = np.flatnonzero(following > std)  # A limit cannot part equal deviations.
    room = max(span, errors.max()) - tolerable_error
    evidence = np.full(len(ends), np.inf)
    if room > 0:
        capital = np.log1p(_STAKES * (tolerable_error - errors[:, None]) / room).cumsum(axis=0)
        capital /= design_effect(errors, numbered(subjects, count)[order])
        evidence = np.logaddexp.reduce(capital[ends] + np.log(_STAKE_WEIGHTS), axis=1)
    # The test is strongest where the errors that the model expects become intolerable.
    expected = np.searchsorted(std, tolerable_error / 0.75)
    last = -1
    for start, share in ((expected, 0.5), (count // 4, 0.2), (count // 2, 0.2), (count, 0.1)):
        first = min(int(np.searchsorted(ends, start - 1)), len(ends) - 1)
        passed = int(np.cumprod(evidence[first:] >= -math.log(share * (1 - CONFIDENCE))).sum())
        last = max(last, ends[first + passed - 1] if passed else -1)
    if last < 0:
        return -1.0, 0.0
    return float(std[last] + following[last]) / 2, float((last + 1) / count)
