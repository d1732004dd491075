"""The ordered scale of a target: the one place that converts between units and ranks.

Arrays stay in NumPy, and TensorFlow is imported only for tensors.
"""

from __future__ import annotations

import itertools
import math
import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from keras_poe.runtime.outputs import as_labels

Tensor = Any
MAX_LEVELS = 10_000


class Scale:
    """The values that a target can take, from lowest to highest.

    A level's *rank* is its position, from 0. Its *value* is the number that errors are measured
    in: the level itself, the middle of a bin, or the rank of a name. Labels that float32 cannot
    tell apart, such as 20240101 and 20240102, have values that count from the scale's `origin`.

    Args:
        levels: At least two names in order, or increasing numbers with any spacing.

    Attributes:
        values: The value of each level, shape `(num_levels,)`.
        names: The levels of a scale of names, otherwise `None`.
        edges: The `num_levels + 1` bounds of a scale of bins, otherwise `None`.
        origin: What is subtracted from a label to give its value. It is nearly always 0.

    Example:

    >>> Scale(["none", "mild", "severe"]).encode(["severe", "none"])
    array([2., 0.], dtype=float32)
    >>> Scale.range(0, 100).num_levels
    101
    >>> Scale.bins(-99, 99, 66).values[:2]
    array([-97.5, -94.5])
    """

    def __init__(self, levels: Iterable[str] | Iterable[float]) -> None:
        given: list[Any] = list(itertools.islice(levels, MAX_LEVELS + 1))
        if isinstance(levels, str | set | frozenset):
            raise ValueError(f"`levels` must be a list in order. Received: levels={levels!r}")
        _check_count(len(given), f"{len(given)} levels")
        self.names: tuple[str, ...] | None = None
        self.edges: np.ndarray | None = None
        self.origin = 0.0
        if all(isinstance(level, str) for level in given):
            if len(set(given)) < len(given):
                raise ValueError(f"`levels` must not repeat a name. Received: levels={given}")
            self.names = tuple(str(level) for level in given)
            self.values = np.arange(len(given), dtype="float64")
        elif all(isinstance(level, numbers.Real) for level in given):
            self.values = np.array(given, dtype="float64")
            if not (np.isfinite(self.values).all() and (np.diff(self.values) > 0).all()):
                raise ValueError(
                    f"`levels` must be finite and increasing. Received: levels={given}"
                )
            if abs(given[0]) >= max(2**24, 16 * (self.values[-1] - self.values[0])):
                self.origin = float(math.floor(given[0]))
                self.values -= self.origin
            if (np.diff(self.values.astype("float32")) <= 0).any():
                raise ValueError(
                    "`levels` are too close together for their size to differ in float32: "
                    f"subtract an offset. Received: levels from {given[0]} to {given[-1]}"
                )
        else:
            raise ValueError(f"`levels` must be all names or all numbers. Received: levels={given}")
        self._config: dict[str, Any] = {"levels": self.levels}

    @classmethod
    def range(cls, low: float, high: float, step: float = 1) -> Scale:
        """`low`, `low + step`, ... `high`, both ends included."""
        received = f"low={low}, high={high}, step={step}"
        steps = (high - low) / step if step > 0 else math.nan
        if not (math.isfinite(steps) and steps > 0 and abs(steps - round(steps)) < 1e-6):
            raise ValueError(
                "`high` must lie a whole number of positive steps above `low`. "
                f"Received: {received}"
            )
        _check_count(round(steps) + 1, received)
        scale = cls(np.linspace(low, high, round(steps) + 1).round(12))
        scale._config = {"low": float(low), "high": float(high), "step": float(step)}
        return scale

    @classmethod
    def bins(cls, low: float, high: float, count: int) -> Scale:
        """Any number from `low` to `high`, in `count` equal intervals.

        Guo et al. (2021), Eqs. 1 and 4: a label on an edge belongs to the bin above it, and a
        bin's value is its middle. Their N classifiers make `count = N + 1`.
        """
        received = f"low={low}, high={high}, count={count}"
        if not (math.isfinite(high - low) and low < high and count % 1 == 0):
            raise ValueError(
                f"Expected `low` below `high` and a whole `count`. Received: {received}"
            )
        _check_count(count, received)
        scale = cls.between(np.linspace(low, high, int(count) + 1).round(12))
        scale._config = {"low": float(low), "high": float(high), "count": int(count)}
        return scale

    @classmethod
    def between(cls, edges: Iterable[float]) -> Scale:
        """Any number from the first edge to the last, in bins of any widths."""
        bounds = np.array(list(itertools.islice(edges, MAX_LEVELS + 2)), "float64")
        if not (np.diff(bounds) > 0).all():
            raise ValueError(f"`edges` must be increasing. Received: edges={bounds.tolist()}")
        scale = cls((bounds[:-1] + bounds[1:]) / 2)
        scale.edges, scale._config = bounds - scale.origin, {"edges": bounds.tolist()}
        return scale

    @property
    def levels(self) -> list[Any]:
        """Each level as users see it: its name or its number."""
        return list(self.names or (self.values + self.origin).tolist())

    @property
    def even(self) -> Scale:
        """This scale; or for bins of unequal widths, as many equal ones."""
        return Scale.bins(0, len(self), len(self)) if "edges" in self._config else self

    @property
    def num_levels(self) -> int:
        return len(self.values)

    @property
    def num_thresholds(self) -> int:
        return len(self.values) - 1

    @property
    def lower_bounds(self) -> np.ndarray:
        """The lowest label of each level."""
        return self.values if self.edges is None else self.edges[:-1]

    @property
    def upper_bounds(self) -> np.ndarray:
        """The highest label of each level."""
        return self.values if self.edges is None else self.edges[1:]

    @property
    def low(self) -> float:
        return float(self.lower_bounds[0])

    @property
    def high(self) -> float:
        return float(self.upper_bounds[-1])

    @property
    def thresholds(self) -> np.ndarray:
        """The values that separate neighbouring levels, shape `(num_thresholds,)`."""
        return (self.upper_bounds[:-1] + self.lower_bounds[1:]) / 2

    @property
    def slack(self) -> float:
        """How far rounding may move a label from its level."""
        return 1e-3 * float(np.diff(self.values).min())

    def measure(self, labels: Any) -> np.ndarray:
        """Labels as float32 values, on the scale or off it. An unknown name is NaN."""
        given = np.asarray(labels)
        if given.dtype.kind in "OSU":
            ranks: dict[Any, int] = {name: rank for rank, name in enumerate(self.names or ())}
            items = (x.decode() if isinstance(x, bytes) else x for x in given.ravel().tolist())
            found = [x if isinstance(x, numbers.Real) else ranks.get(x, math.nan) for x in items]
            given = np.array(found, "float64").reshape(given.shape)
        if self.origin:  # Values are far smaller than labels, and pass as they are.
            given = np.where(abs(given) > abs(self.origin) / 2, given - self.origin, given)
        return given.astype("float32")

    def encode(self, labels: Any, target: str = "label", missing: Any = False) -> np.ndarray:
        """Checks labels of shape `(n,)` or `(n, 1)` and returns their values, as float32.

        A scale of names takes names, or their ranks. Where `missing` is true, for all labels or
        for each, a label may be NaN, `None` or empty text, and becomes NaN.

        Raises:
            ValueError: A label is NaN or off the scale. The message names it and its index.
        """
        given = np.asarray(labels)
        if given.ndim not in (1, 2) or given.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"`{target}` must have shape (n,) or (n, 1). Received: shape={given.shape}"
            )
        given = given.reshape(-1)
        values = self.measure(given)
        absent = np.isnan(values)
        if given.dtype.kind in "OSU":
            given = np.array(
                [x.decode() if isinstance(x, bytes) else x for x in given.tolist()], "O"
            )
            absent &= np.array([not (isinstance(x, str) and x) for x in given], bool)
        wrong = np.flatnonzero(~self.contains(values) & ~(absent & missing))
        if wrong.size:
            label = given[wrong[0]]
            shown = repr(label) if isinstance(label, str) else str(label)
            others = f" ({wrong.size - 1} more are off it too)" if wrong.size > 1 else ""
            raise ValueError(
                f"`{target}` is {shown} at index {wrong[0]}, which is not on {self!r}{others}."
                + self._advice()
            )
        return values

    def encode_tensor(self, labels: Tensor, target: str = "label", missing: Any = False) -> Tensor:
        """`encode` for a tensor, also inside a graph. Under XLA a wrong label becomes NaN."""
        import tensorflow as tf

        from keras_poe.tensors import as_vector, require

        labels = as_vector(labels, target, dtype=None)
        if tf.executing_eagerly():
            return tf.constant(self.encode(labels.numpy(), target, np.asarray(missing)))
        if labels.dtype == tf.string:
            matches = tf.equal(labels[:, None], tf.constant(self.names or [""]))
            known = tf.reduce_any(matches, axis=1) & (self.names is not None)
            values = tf.where(known, tf.cast(tf.argmax(matches, axis=1), "float32"), math.nan)
            absent = tf.equal(labels, "")
        else:
            values = labels
            if self.origin:
                wide = tf.cast(labels, "float64")
                values = tf.where(abs(wide) > abs(self.origin) / 2, wide - self.origin, wide)
            values = tf.cast(values, "float32")
            absent = tf.math.is_nan(values)
        message = f"`{target}` has labels that are not on {self!r}.{self._advice()}"
        return require(values, self.contains(values) | (absent & missing), labels, message)

    def decode(self, values: Any) -> np.ndarray:
        """Values as users see them: on a scale of names the nearest names, and "" for NaN."""
        values = np.asarray(values)
        if self.names is not None:
            values = np.where(np.isnan(values), np.nan, self.rank(values))
        return as_labels(values, self.levels, self.origin)

    def counts(self, labels: Any) -> np.ndarray:
        """The number of labels at each level. Missing ones are left out."""
        values = self.encode(labels, missing=True)
        return np.bincount(self.rank(values[~np.isnan(values)]), minlength=len(self))

    def balanced_weights(self, labels: Any) -> list[float]:
        """Class weights that average 1 over examples, and make the levels present count alike."""
        counts = self.counts(labels)
        weights = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
        return weights.tolist()

    def contains(self, values: Tensor) -> Tensor:
        """Whether each value, in an array or a tensor, is on the scale up to rounding."""
        rank = self.rank(values)
        above = values >= take(self.lower_bounds - self.slack, rank)
        return above & (values <= take(self.upper_bounds + self.slack, rank))

    def rank(self, values: Tensor) -> Tensor:
        """The rank of the level nearest to each value, as int32. It checks nothing."""
        if tf := _tensorflow_for(values):
            return tf.reduce_sum(tf.cast(self.exceeds(values), "int32"), axis=-1)
        # Arrays stay in NumPy: they can be whole data sets, or be in a forked worker.
        thresholds = self.thresholds.astype("float32")
        return np.searchsorted(thresholds, np.float32(values), side="right").astype("int32")

    def exceeds(self, values: Tensor) -> Tensor:
        """1 for each threshold that a value reaches, else 0; adds an axis of `num_thresholds`.

        Guo et al. (2021), Eq. 1.
        """
        from keras import ops

        values = ops.expand_dims(ops.cast(values, "float32"), -1)
        return ops.cast(values >= self.thresholds.astype("float32"), "float32")

    def value(self, ranks: Tensor) -> Tensor:
        """The value of each rank, as float32."""
        return take(self.values, ranks)

    def bounds(self, lower_ranks: Tensor, upper_ranks: Tensor) -> tuple[Tensor, Tensor]:
        """The lowest and highest label in each run of levels, as float32."""
        return take(self.lower_bounds, lower_ranks), take(self.upper_bounds, upper_ranks)

    def get_config(self) -> dict[str, Any]:
        return dict(self._config)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Scale:
        if "levels" in config:
            return cls(config["levels"])
        if "edges" in config:
            return cls.between(config["edges"])
        return cls.bins(**config) if "count" in config else cls.range(**config)

    def _advice(self) -> str:
        discrete_numbers = self.names is None and self.edges is None
        return " For values between levels, use `Scale.bins`." if discrete_numbers else ""

    def __len__(self) -> int:
        return self.num_levels

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scale) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[Any, ...]:
        return self.names, tuple(self.lower_bounds), self.high, self.origin

    def __repr__(self) -> str:
        config = self._config
        if "count" in config:
            return "Scale.bins({low:.10g}, {high:.10g}, {count})".format(**config)
        if "step" in config:
            return "Scale.range({low:.10g}, {high:.10g}, step={step:.10g})".format(**config)
        ((kind, items),) = config.items()
        shown = [repr(x) if self.names else f"{x:.10g}" for x in items]
        text = ", ".join(shown if len(shown) < 16 else [*shown[:9], "...", shown[-1]])
        return f"Scale{'.between' if kind == 'edges' else ''}([{text}])"


def as_scale(scale: Scale | dict[str, Any], argument: str = "scale") -> Scale:
    """A `Scale`, given itself or the config that a saved layer, loss or metric holds."""
    if isinstance(scale, Scale):
        return scale
    if isinstance(scale, dict):
        return Scale.from_config(scale)
    raise ValueError(f"`{argument}` must be a `keras_poe.Scale`. Received: {argument}={scale!r}")


def covered(values: Any, lower: Any, upper: Any, slack: float) -> np.ndarray:
    """Whether each interval holds its label. Its ends are included, give or take `slack`."""
    values = np.asarray(values)
    return (values >= np.asarray(lower) - slack) & (values <= np.asarray(upper) + slack)


def take(table: np.ndarray, ranks: Tensor) -> Tensor:
    """`table[ranks]` as float32: a tensor for a tensor, and an array for an array."""
    table, tf = table.astype("float32"), _tensorflow_for(ranks)
    return tf.gather(table, ranks) if tf else table[ranks]


def _tensorflow_for(values: Any) -> Any:
    """The module, if `values` is one of its tensors."""
    tf = sys.modules.get("tensorflow")
    return tf if tf and tf.is_tensor(values) else None


def _check_count(count: int, received: str) -> None:
    if not 2 <= count <= MAX_LEVELS:
        raise ValueError(f"A scale has from 2 to {MAX_LEVELS:,} levels. Received: {received}")
