"""What familiar examples look like: Gaussians over their descriptions, and their vectors' ranges.

A description has parts, called views. In each, the distance is Mahalanobis's under a few
principal axes and one variance for the rest (Tipping and Bishop 1999).
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_poe import risk

FALSE_ALARMS = 0.01
_FOLDS = 5
_LEAST_LIMIT = 1.8  # What that many false alarms take if the views' log distances are normal.
_MAX_STRETCH = 1.5  # Examples that need the limit to grow further get a reference of their own.
_ENOUGH_SUBJECTS = 300  # To narrow the limit, which left-out examples of a small sample overstate.
_RANGE_MARGIN = 0.25  # Of a range, on each side.
_LEAST_SPREAD = 0.05
UNBOUNDED = 1e30
FLOOR = 1e-3  # Of a squared distance.


class Layout(NamedTuple):
    """The columns of each view, then the number of principal axes, and of vector entries."""

    views: Sequence[slice]
    axes: int
    entries: int


class Reference(NamedTuple):
    """One source of images.

    Attributes:
        mean: Of the descriptions, `(length,)`.
        gain: The factors that whiten what the axes leave, `(length,)`.
        axes: `(length, axes)`. A squared distance is the whole less its part along these.
        levels: The median of each view's log distance, then one over its spread, `(2, views)`.
        limit: The largest familiar `radius`; 0 for no reference.
    """

    mean: np.ndarray
    gain: np.ndarray
    axes: np.ndarray
    levels: np.ndarray
    limit: np.ndarray

    def log_distances(self, descriptions: np.ndarray, layout: Layout) -> np.ndarray:
        z = (descriptions - self.mean) * self.gain
        squares = [
            np.square(z[:, view]).sum(axis=1) - np.square(z[:, view] @ self.axes[view]).sum(axis=1)
            for view in layout.views
        ]
        return np.log(np.maximum(np.stack(squares, axis=1), FLOOR))

    def radius(self, log_distances: np.ndarray) -> np.ndarray:
        return np.linalg.norm(
            np.maximum(log_distances - self.levels[0], 0) * self.levels[1], axis=1
        )


@dataclasses.dataclass(frozen=True)
class Known:
    """All that is familiar.

    Attributes:
        trained: The training images' reference, with the limit that they alone would give.
        trained_ranges: The lowest and the highest value of each vector entry, `(2, entries)`.
        stretch: How far the latest calibration images moved that limit, as a factor.
        other: Their own reference, if they were too unlike the training images for that.
        ranges: `trained_ranges`, widened to hold theirs.
    """

    trained: Reference
    trained_ranges: np.ndarray
    stretch: np.ndarray
    other: Reference
    ranges: np.ndarray

    @property
    def references(self) -> list[Reference]:
        return [self.trained._replace(limit=self.trained.limit * self.stretch), self.other]

    def to_arrays(self) -> list[np.ndarray]:
        arrays = *self.trained, *self.other, self.trained_ranges, self.stretch, self.ranges
        return [np.asarray(array, "float32") for array in arrays]

    @classmethod
    def from_arrays(cls, arrays: Sequence[np.ndarray]) -> "Known":
        *both, trained_ranges, stretch, ranges = arrays
        trained, other = Reference(*both[: len(both) // 2]), Reference(*both[len(both) // 2 :])
        return cls(trained, trained_ranges, stretch, other, ranges)


def nothing(layout: Layout) -> Known:
    length = layout.views[-1].stop
    shapes = (length,), (length,), (length, layout.axes), (2, len(layout.views)), ()
    blank, ranges = Reference(*map(np.zeros, shapes)), np.zeros((2, layout.entries))
    return Known(blank, ranges, np.zeros(()), blank, ranges)


def from_training(
    descriptions: np.ndarray, vectors: np.ndarray, subjects: np.ndarray, layout: Layout
) -> Known:
    """An entry that never varies is taken to have no effect, and so has no bounds."""
    ranges = np.where(np.ptp(vectors, axis=0) > 0, _ranges(vectors), [[-UNBOUNDED], [UNBOUNDED]])
    trained = _fit(descriptions, subjects, layout)
    return Known(trained, ranges, np.ones(()), nothing(layout).other, ranges)


def with_calibration(
    known: Known,
    descriptions: np.ndarray,
    vectors: np.ndarray,
    subjects: np.ndarray,
    layout: Layout,
) -> Known:
    """Makes these examples familiar too, in place of those of an earlier calibration."""
    trained, other = known.trained, nothing(layout).other
    stretch = _limit(trained.radius(trained.log_distances(descriptions, layout))) / trained.limit
    if stretch > _MAX_STRETCH:
        stretch, other = np.ones(()), _fit(descriptions, subjects, layout)
    elif len(np.unique(subjects)) < _ENOUGH_SUBJECTS:
        stretch = np.maximum(stretch, 1)
    both = np.concatenate([known.trained_ranges, _ranges(vectors)])
    ranges = np.stack([both.min(axis=0), both.max(axis=0)])
    return Known(trained, known.trained_ranges, stretch, other, ranges)


def _fit(descriptions: np.ndarray, subjects: np.ndarray, layout: Layout) -> Reference:
    """The limit comes from examples that were left out in turn, with all of their subject's."""
    descriptions, groups = descriptions.astype("float64"), risk.numbered(subjects, len(subjects))
    folds = (groups if groups.max() >= _FOLDS - 1 else np.arange(len(groups))) % _FOLDS
    left_out = np.concatenate(
        [
            _gaussian(descriptions[folds != fold], layout).log_distances(
                descriptions[folds == fold], layout
            )
            for fold in np.unique(folds)
        ]
    )
    median, high = np.quantile(left_out, [0.5, 0.95], axis=0)
    levels = np.stack([median, 1 / np.maximum(high - median, _LEAST_SPREAD)])
    reference = _gaussian(descriptions, layout)._replace(levels=levels)
    return reference._replace(limit=_limit(reference.radius(left_out)))


def _gaussian(descriptions: np.ndarray, layout: Layout) -> Reference:
    reference = nothing(layout).trained._replace(mean=descriptions.mean(axis=0))
    for view in layout.views:
        centered = descriptions[:, view] - reference.mean[view]
        variances = centered.var(axis=0)
        # An entry that hardly varies must not count for everything.
        gain = (variances + 0.1 * variances.mean() + 1e-12) ** -0.5
        z = centered * gain
        energies, vectors = np.linalg.eigh(z @ z.T / len(z))
        count = min(layout.axes, len(z) // 8, z.shape[1] // 2)
        energies, vectors = energies[::-1], vectors[:, ::-1][:, :count]
        rest = max(energies[count:].sum() / (z.shape[1] - count), 1e-3)
        leading = np.maximum(energies[:count], rest)
        axes = z.T @ vectors * np.sqrt((1 - rest / leading) / (len(z) * leading))
        reference.gain[view] = gain / np.sqrt(rest)
        reference.axes[view, :count] = axes * np.sign(axes.sum(axis=0))
    return reference


def _limit(radii: np.ndarray) -> np.ndarray:
    """A little beyond the deciding example, so that rounding in an export cannot move it across."""
    return np.maximum(1.02 * np.quantile(radii, 1 - FALSE_ALARMS, method="higher"), _LEAST_LIMIT)


def _ranges(vectors: np.ndarray) -> np.ndarray:
    low, high = vectors.min(axis=0), vectors.max(axis=0)
    return np.stack([low - _RANGE_MARGIN * (high - low), high + _RANGE_MARGIN * (high - low)])
