"""The ordered scale of a target: the one place that converts between units and ranks."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_poe.tensors import Tensor, as_vector, require, take

MAX_LEVELS = 10_000


@keras.saving.register_keras_serializable(package="keras_poe")
class Scale:
    """The values that a target can take, from lowest to highest.

    A level's *rank* is its position, from 0. Its *value* is the number that errors are measured
    in: the level itself, the middle of a bin, or the rank of a name.

    Args:
        levels: At least two names in order, or increasing numbers with any spacing.

    Attributes:
        values: The value of each level, shape `(num_levels,)`.
        names: The levels of a scale of names, otherwise `None`.
        edges: The `num_levels + 1` bounds of the bins of `Scale.bins`, otherwise `None`.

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
            if (np.diff(self.values.astype("float32")) <= 0).any():
                raise ValueError(
                    "`levels` are too close together for their size to differ in float32: "
                    f"subtract an offset. Received: levels from {given[0]} to {given[-1]}"
                )
        else:
            raise ValueError(f"`levels` must be all names or all numbers. Received: levels={given}")
        self._config: dict[str, Any] = {"levels": list(self.names or self.values.tolist())}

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
        edges = np.linspace(low, high, int(count) + 1).round(12)
        scale = cls((edges[:-1] + edges[1:]) / 2)
        scale.edges = edges
        scale._config = {"low": float(low), "high": float(high), "count": int(count)}
        return scale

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

    def encode(self, labels: Any, target: str = "label") -> np.ndarray:
        """Checks labels of shape `(n,)` or `(n, 1)` and returns their values, as float32.

        A scale of names takes names, or their ranks.

        Raises:
            ValueError: A label is NaN or off the scale. The message names it and its index.
        """
        given = np.asarray(labels)
        if given.ndim not in (1, 2) or given.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"`{target}` must have shape (n,) or (n, 1). Received: shape={given.shape}"
            )
        given = given.reshape(-1)
        if given.dtype.kind in "OSU":
            ranks: dict[Any, int] = {name: rank for rank, name in enumerate(self.names or ())}
            items = [item.decode() if isinstance(item, bytes) else item for item in given.tolist()]
            given = np.array(items, dtype=object)
            found = [x if isinstance(x, numbers.Real) else ranks.get(x, math.nan) for x in items]
            values = np.array(found, dtype="float32")
        else:
            values = given.astype("float32")
        wrong = np.flatnonzero(~self.contains(values))
        if wrong.size:
            label = given[wrong[0]]
            shown = repr(label) if isinstance(label, str) else str(label)
            others = f" ({wrong.size - 1} more are off it too)" if wrong.size > 1 else ""
            raise ValueError(
                f"`{target}` is {shown} at index {wrong[0]}, which is not on {self!r}{others}."
                + self._advice()
            )
        return values

    def encode_tensor(self, labels: Tensor, target: str = "label") -> Tensor:
        """`encode` for a tensor, also inside a graph. Under XLA a wrong label becomes NaN."""
        labels = as_vector(labels, target, dtype=None)
        if tf.executing_eagerly():
            return ops.convert_to_tensor(self.encode(labels.numpy(), target))
        if labels.dtype == tf.string:
            matches = tf.equal(labels[:, None], tf.constant(self.names or [""]))
            known = ops.logical_and(ops.any(matches, axis=1), self.names is not None)
            values = ops.where(known, ops.cast(ops.argmax(matches, axis=1), "float32"), math.nan)
        else:
            values = ops.cast(labels, "float32")
        message = f"`{target}` has labels that are not on {self!r}.{self._advice()}"
        return require(values, self.contains(values), labels, message)

    def decode(self, values: Any) -> np.ndarray:
        """Values as users see them: on a scale of names the nearest names, and "" for NaN."""
        if self.names is None:
            return np.asarray(values)
        return np.where(np.isnan(values), "", np.array(self.names)[self.rank(np.asarray(values))])

    def counts(self, labels: Any) -> np.ndarray:
        """The number of labels at each level."""
        return np.bincount(self.rank(self.encode(labels)), minlength=len(self))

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
        if tf.is_tensor(values):
            return ops.sum(ops.cast(self.exceeds(values), "int32"), axis=-1)
        # Arrays stay in NumPy: they can be whole data sets, or be in a forked worker.
        thresholds = self.thresholds.astype("float32")
        return np.searchsorted(thresholds, np.float32(values), side="right").astype("int32")

    def exceeds(self, values: Tensor) -> Tensor:
        """1 for each threshold that a value reaches, else 0; adds an axis of `num_thresholds`.

        Guo et al. (2021), Eq. 1.
        """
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
        return self.names, tuple(self.values), self.edges is None

    def __repr__(self) -> str:
        config = self._config
        if "count" in config:
            return "Scale.bins({low:.10g}, {high:.10g}, {count})".format(**config)
        if "step" in config:
            return "Scale.range({low:.10g}, {high:.10g}, step={step:.10g})".format(**config)
        shown = [repr(x) if self.names else f"{x:.10g}" for x in config["levels"]]
        return f"Scale([{', '.join(shown if len(shown) < 16 else [*shown[:9], '...', shown[-1]])}])"


def as_scale(scale: Scale | dict[str, Any], argument: str = "scale") -> Scale:
    """A `Scale`, given itself or the config that a saved layer, loss or metric holds."""
    if isinstance(scale, Scale):
        return scale
    if isinstance(scale, dict):
        return Scale.from_config(scale)
    raise ValueError(f"`{argument}` must be a `keras_poe.Scale`. Received: {argument}={scale!r}")


def _check_count(count: int, received: str) -> None:
    if not 2 <= count <= MAX_LEVELS:
        raise ValueError(f"A scale has from 2 to {MAX_LEVELS:,} levels. Received: {received}")
