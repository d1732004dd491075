"""Soft labels: a distribution over neighbouring levels in place of one certain level."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops
from scipy import special

from keras_poe import links
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, check_choice

_DEFAULT_WIDTHS = {"gaussian": 1.0, "sord": 1.0, "exponential": 1.0, "triangular": 0.05}
_MAX_TABLE_LEVELS = 2_000  # A table holds the square of this.
KINDS = (*_DEFAULT_WIDTHS, "beta", "binomial")


@keras.saving.register_keras_serializable(package="keras_poe")
@dataclasses.dataclass(frozen=True)
class SoftLabels:
    """How to spread a label over a scale. Losses take one, or just its `kind`.

    Args:
        kind: `"gaussian"`, `"sord"`, `"exponential"`, `"triangular"`, `"beta"` or `"binomial"`.
            The first two measure distance in the user's units, so they follow uneven levels and
            a label's place within its bin. The others work on ranks, of up to 2,000 levels.
        width: The deviation (`"gaussian"`) or decay length (`"sord"`, `"exponential"`) in mean
            steps of the scale, by default 1; or each neighbour's share (`"triangular"`), by
            default 0.05. `"beta"` and `"binomial"` have none.
        share: The soft distribution's part of the target, η. The rest stays on the label.

    Example:

    >>> SoftLabels("triangular", 0.1).distribution([1.0], Scale.range(0, 3)).numpy()
    array([[0.1, 0.8, 0.1, 0. ]], dtype=float32)
    """

    kind: str
    width: float | None = None
    share: float = 1.0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        if not 0 <= self.share <= 1:
            raise ValueError(f"`share` must be from 0 to 1. Received: share={self.share}")
        if self.width is None:
            return
        if self.kind not in _DEFAULT_WIDTHS:
            raise ValueError(f"{self.kind} soft labels take no `width`. Received: {self.width}")
        limit = 2 / 9 if self.kind == "triangular" else math.inf
        if not 0 < self.width <= limit:
            raise ValueError(
                f"`width` must be above 0 and at most {limit:.3g}. Received: width={self.width}"
            )

    def distribution(self, values: Tensor, scale: Scale) -> Tensor:
        """The target distribution of each label, shape `(batch, num_levels)`."""
        values = ops.cast(values, "float32")
        ranks = scale.rank(values)
        width = self.width or _DEFAULT_WIDTHS.get(self.kind, 0.0)
        length = width * float(np.diff(scale.values).mean())
        if self.kind == "gaussian":
            # Each level takes the mass between its thresholds and the ends take the tails,
            # which leaves the median on the label.
            distance = values[:, None] - scale.thresholds.astype("float32")
            soft = links.differences(links.normal_cdf(distance / length))
        elif self.kind == "sord":
            soft = ops.softmax(-ops.abs(values[:, None] - scale.values.astype("float32")) / length)
        else:
            soft = tf.gather(_table(self.kind, scale.num_levels, width).astype("float32"), ranks)
        return self.share * soft + (1 - self.share) * ops.one_hot(ranks, scale.num_levels)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SoftLabels":
        return cls(**config)


def get(identifier: SoftLabels | str | dict[str, Any] | None) -> SoftLabels | None:
    if identifier is None or isinstance(identifier, SoftLabels):
        return identifier
    return SoftLabels(identifier) if isinstance(identifier, str) else SoftLabels(**identifier)


def _table(kind: str, count: int, width: float) -> np.ndarray:
    """The distribution for each rank, a row each."""
    if count > _MAX_TABLE_LEVELS:
        raise ValueError(
            f'{kind} soft labels take up to {_MAX_TABLE_LEVELS:,} levels: use "gaussian" or '
            f'"sord". Received: a scale of {count:,} levels'
        )
    ranks = np.arange(count)
    distance = np.abs(ranks[:, None] - ranks)
    if kind == "exponential":
        return special.softmax(-distance / width, axis=1)
    if kind == "binomial":
        chance = np.linspace(0.1, 0.9, count)[:, None]
        return np.diff(special.bdtr(ranks, count - 1, chance), axis=1, prepend=0)
    if kind == "beta":
        # Whole parameters nearest to a mean in the level's middle and a deviation of half a level.
        middle = (ranks + 0.5) / count
        size = middle * (1 - middle) * (2 * count) ** 2 - 1
        a = np.round(middle * size)
        a[0], a[-1] = 1, 2 * count - 2
        edges = np.linspace(0, 1, count + 1)
        return np.diff(special.betainc(a[:, None], a[::-1, None], edges), axis=1)
    table = np.where(distance == 1, width, 0.0)
    # At the ends, a right triangle whose spill matches its neighbour's.
    overlap = (1 - 2 * width) * (2 * width - math.sqrt(2 * width))
    table[0, 1] = table[-1, -2] = ((1 - math.sqrt(1 - 4 * overlap)) / 2) ** 2
    return table + np.diag(1 - table.sum(axis=1))
