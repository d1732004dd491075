"""Groups a target's values into few enough rows to read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recipes.report.statistics import at_most
from recipes.report.text import exact

MAX_GROUPS = 15


class Levels:
    """A target's levels, in at most `MAX_GROUPS` runs of neighbours.

    Labels beyond either end of the scale get a group of their own.

    Args:
        values: The value of each level, increasing.
        names: Their names, if they have any.
        continuous: Whether the values are the middles of equal bins.
    """

    def __init__(
        self, values: ArrayLike, names: Sequence[str] | None = None, continuous: bool = False
    ) -> None:
        self.values = np.asarray(values, "float64")
        gaps = np.diff(self.values)
        if self.values.ndim != 1 or not gaps.size or not (gaps > 0).all():
            raise ValueError(
                f"`levels` must be 2 or more increasing numbers. Received: {self.values}"
            )
        if names is not None and len(names) != len(self.values):
            raise ValueError(
                f"`level_names` must name all {len(self.values)} levels. Received: {len(names)}"
            )
        self.names = names
        self.continuous = continuous
        self.gap = float(gaps.min())
        self.margin = self.gap / 2 if continuous else 0.0
        sizes = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        self.group_size = next(size for size in sizes if size * MAX_GROUPS >= len(self.values))

    @property
    def few(self) -> bool:
        """Whether a confusion matrix suits the target."""
        return self.group_size == 1 and not self.continuous

    def rank(self, values: ArrayLike) -> np.ndarray:
        """The nearest level of each value, or the upper one of two."""
        thresholds = ((self.values[:-1] + self.values[1:]) / 2).astype("float32")
        return np.searchsorted(thresholds, np.asarray(values, "float32"), side="right")

    def describe(self, value: float) -> str:
        """The nearest name, or the number to a tenth of the levels' spacing."""
        if self.names is not None:
            return self.names[int(self.rank(value))]
        nearest = self.values[self.rank(value)]
        if not self.continuous and abs(value - nearest) < 1e-3 * self.gap:
            return exact(nearest)
        return exact(round(float(value), 1 - math.floor(math.log10(self.gap) + 1e-6)))

    def group(self, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The group of each label, and each group's name."""
        groups = self.rank(labels) // self.group_size
        names = [self._group_name(i) for i in range(0, len(self.values), self.group_size)]
        low, high = self.values[0] - self.margin, self.values[-1] + self.margin
        slack = 1e-3 * self.gap
        if (above := ~at_most(labels, high + slack)).any():
            groups = np.where(above, len(names), groups)
            names.append(f"above {self.describe(high)}")
        if (below := ~at_most(low - slack, labels)).any():
            groups = np.where(below, 0, groups + 1)
            names.insert(0, f"below {self.describe(low)}")
        return groups, names

    def error_by_label(self, labels: np.ndarray, errors: np.ndarray) -> dict[str, Any]:
        """Each group's size and mean error, which is NaN for an empty one."""
        groups, names = self.group(labels)
        counts = np.bincount(groups, minlength=len(names))
        totals = np.bincount(groups, errors, minlength=len(names))
        return {
            "label": names,
            "examples": counts,
            "mae": totals / np.where(counts, counts, np.nan),
        }

    def confusion(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
        """Counts with a row for each group of labels, and a column for each of predictions."""
        rows, true = self.group(labels)
        columns, predicted = self.group(self.values[self.rank(predictions)])
        counts = np.zeros((len(true), len(predicted)), dtype=int)
        np.add.at(counts, (rows, columns), 1)
        return {"true": true, "predicted": predicted, "counts": counts}

    def _group_name(self, start: int) -> str:
        run = self.values[start : start + self.group_size]
        low, high = run[0] - self.margin, run[-1] + self.margin
        return self.describe(low) + ("" if low == high else f" to {self.describe(high)}")
