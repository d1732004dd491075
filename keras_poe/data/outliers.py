"""Labels that lie far outside all the others, as typing errors and missing-value codes do."""

import re

import numpy as np

_MIN_LABELS = 20
_TAIL = 15  # The distinct labels that show how a long tail thins out.


def outliers(labels: np.ndarray) -> np.ndarray:
    """Whether each label is one. NaN is not."""
    values = np.unique(labels[np.isfinite(labels)])
    if np.isfinite(labels).sum() < _MIN_LABELS or len(values) < 3:
        return np.zeros(len(labels), bool)
    spare = max(3, len(values) // 10)
    # Those at one end can hide those at the other, so the lowest few are set aside on trial.
    for aside in reversed(range(min(4, len(values) - 2))):
        high = _highest_usual(values[aside:], spare)
        low = -_highest_usual(-values[values <= high][::-1], spare)
        if (values < low).sum() >= aside:
            break
    return (labels < low) | (labels > high)


def _highest_usual(values: np.ndarray, spare: int) -> float:
    """The end of sorted distinct values, or the last before a gap that nothing else explains.

    The gap must dwarf both the range below it and every gap within that range. At most `spare`
    values lie above it.
    """
    gaps = np.diff(values)
    widest = np.maximum.accumulate(gaps)
    ends = np.arange(max(1, len(values) - 1 - spare), len(values) - 1)
    for end in ends[gaps[ends] > values[ends] - values[0]].tolist():
        gap, span = gaps[end], values[end] - values[0]
        nines = re.fullmatch(r"9+", f"{abs(values[end + 1]):.10g}")
        far = gap > 4 * widest[end - 1] if nines else gap > max(2 * span, 20 * widest[end - 1])
        if far and (nines or not _within_tail(values[: end + 2])):
            return float(values[end])
    return float(values[-1])


def _within_tail(values: np.ndarray) -> bool:
    """Whether a power-law tail like the others' would put the last value so far, once in 400."""
    if len(values) < 2 * _TAIL + 4:
        return False
    logs = np.log(values[-_TAIL - 2 :] - values[len(values) // 2 - 1])
    return bool(logs[-1] - logs[-2] < 6 * np.mean(logs[1:-1] - logs[0]))
