"""Groups a target's values into few enough rows to read."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_poe.scale import Scale
from keras_poe.text import exact

MAX_GROUPS = 15


def scale_of(levels: Any, names: Sequence[str] | None = None, continuous: bool = False) -> Scale:
    """A `Scale`, given itself or its values; if `continuous`, those are equal bins' middles."""
    if isinstance(levels, Scale):
        return levels
    scale = Scale(np.asarray(levels, "float64").tolist())
    if names is not None and len(names) != len(scale):
        raise ValueError(f"`level_names` must name all {len(scale)} levels. Received: {len(names)}")
    if continuous and names is None:
        half = (levels[1] - levels[0]) / 2
        return Scale.bins(levels[0] - half, levels[-1] + half, len(scale))
    return scale if names is None else Scale(names)


class Bands:
    """A scale's levels, in at most `MAX_GROUPS` runs of neighbours.

    Labels beyond either end of the scale get a group of their own.
    """

    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        sizes = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        self.group_size = next(size for size in sizes if size * MAX_GROUPS >= len(scale))

    @property
    def few(self) -> bool:
        """Whether a confusion matrix suits the target."""
        return self.group_size == 1 and self.scale.edges is None

    def describe(self, label: float) -> str:
        """The nearest name, or the number to a tenth of the levels' spacing."""
        scale, value = self.scale, self.scale.measure(label)
        if scale.names is not None or (scale.edges is None and scale.contains(value)):
            level = scale.levels[int(scale.rank(value))]
            return level if isinstance(level, str) else exact(level)
        digits = 1 - math.floor(math.log10(np.diff(scale.values).min()) + 1e-6)
        return exact(round(float(value) + scale.origin, digits))

    def group(self, labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The group of each label, and each group's name."""
        scale, values = self.scale, self.scale.measure(labels)
        groups = scale.rank(values) // self.group_size
        names = [self._group_name(i) for i in range(0, len(scale), self.group_size)]
        if (above := values > scale.high + scale.slack).any():
            groups = np.where(above, len(names), groups)
            names.append(f"above {self.describe(scale.high)}")
        if (below := values < scale.low - scale.slack).any():
            groups = np.where(below, 0, groups + 1)
            names.insert(0, f"below {self.describe(scale.low)}")
        return groups, names

    def confusion(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
        """Counts with a row for each group of labels, and a column for each of predictions."""
        scale, (rows, true) = self.scale, self.group(labels)
        columns, predicted = self.group(scale.value(scale.rank(scale.measure(predictions))))
        counts = np.zeros((len(true), len(predicted)), dtype=int)
        np.add.at(counts, (rows, columns), 1)
        return {"true": true, "predicted": predicted, "counts": counts}

    def _group_name(self, start: int) -> str:
        end = min(start + self.group_size, len(self.scale)) - 1
        low, high = self.scale.lower_bounds[start], self.scale.upper_bounds[end]
        return self.describe(low) + ("" if low == high else f" to {self.describe(high)}")
