"""The ordinal distribution constraint of Li et al. (2021)."""

import math
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_poe import gaussians, replicas
from keras_poe.losses.base import GlobalLoss, example_weights
from keras_poe.scale import Scale, as_scale
from keras_poe.tensors import Tensor, check_choice, check_not_negative, check_same_count, require


@keras.saving.register_keras_serializable(package="keras_poe")
class OrdinalDistributionLoss(GlobalLoss):
    """Asks that examples nearer in label be nearer in embedding. Li et al. (2021), Eq. 15.

    It is called on `(labels, embedding)`, is unweighted (the paper's α is 1e-4), and gives one
    number for the global batch: 0 if that holds no triplet. Labels of shape `(n, targets)` are
    compared by Euclidean distance. A triplet counts with its anchor's `sample_weight`, and an
    example of weight 0 is in none. With `known`, of the labels' shape, two examples are compared
    on the targets that both have.

    Args:
        distance: `"skl"`, the symmetric KL divergence (Eq. 16), or `"wasserstein"`, the squared
            2-Wasserstein distance (Eq. 17).
        margin: The hinge's margin, δ. The paper's best are 5 for `"skl"` and 100 for the other.
        mining: `"hard"` takes one triplet an example, as in the paper's supplement G. `"all"`
            takes every triplet, in memory that grows with the cube of the batch size.
        scale: A `Scale` to check the labels against. Labels that are names need one.

    Example:

    >>> embedding = np.zeros((3, 2, 4), "float32")  # All distances are 0.
    >>> float(OrdinalDistributionLoss(margin=5.0)([20, 30, 50], embedding))
    5.0
    """

    def __init__(
        self,
        distance: str = "skl",
        margin: float = 5.0,
        mining: str = "hard",
        scale: Scale | dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("distance", distance, gaussians.DISTANCES)
        check_choice("mining", mining, ("hard", "all"))
        check_not_negative(margin=margin)
        self.distance = distance
        self.margin = margin
        self.mining = mining
        self.scale = None if scale is None else as_scale(scale)

    def __call__(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None, known: Tensor = None
    ) -> Tensor:
        labels = y_true if self.scale is None else self.scale.encode_tensor(y_true)
        labels, y_pred = _as_rows(labels), ops.cast(y_pred, "float32")
        check_same_count(labels, y_pred)
        labels = require(labels, ops.isfinite(labels), labels, "Labels must be finite numbers.")
        weights = replicas.gather(example_weights(sample_weight, labels))
        labels = replicas.gather(labels)
        distances = gaussians.DISTANCES[self.distance](replicas.gather(y_pred))
        mine = _hard_triplets if self.mining == "hard" else _all_triplets
        partners, shared = _partners(weights > 0), None
        if known is not None:
            known = replicas.gather(ops.cast(known, "float32"))
            shared = known[:, None] * known
            partners &= ops.sum(shared, axis=-1) > 0
        excess, valid = mine(*_label_distances(labels, shared), distances, partners)
        hinge = ops.sum(valid * ops.relu(excess + self.margin), axis=(1, 2))
        loss = ops.divide_no_nan(ops.sum(weights * hinge), ops.sum(valid)) / replicas.count()
        return ops.where(ops.any(ops.isnan(labels)), math.nan, loss)

    def violated_share(self, labels: Tensor, embedding: Tensor) -> float:
        """The share of all triplets that break Eq. 14, as in Table 11; NaN if there are none."""
        labels = _as_rows(labels)
        distances = gaussians.DISTANCES[self.distance](ops.cast(embedding, "float32"))
        partners = _partners(ops.ones((len(labels),), "bool"))
        excess, valid = _all_triplets(*_label_distances(labels), distances, partners)
        return float(ops.sum(ops.where(excess >= 0, valid, 0.0)) / ops.sum(valid))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "distance": self.distance,
            "margin": self.margin,
            "mining": self.mining,
            "scale": self.scale and self.scale.get_config(),
        }


def _as_rows(labels: Tensor) -> Tensor:
    labels = ops.cast(labels, "float32")
    if len(labels.shape) not in (1, 2):
        raise ValueError(f"Labels must have shape (n,) or (n, targets). Received: {labels.shape}")
    return labels if len(labels.shape) == 2 else labels[:, None]


def _label_distances(labels: Tensor, shared: Tensor = None) -> tuple[Tensor, Tensor]:
    """The distance of every pair, and the difference below which two are the same."""
    squares = ops.square(labels[:, None] - labels)
    if shared is not None:  # The targets that a pair shares stand in for the rest.
        squares *= ops.divide_no_nan(shared, ops.mean(shared, axis=-1, keepdims=True))
    distances = ops.sqrt(ops.sum(squares, axis=-1))
    return distances, 5e-7 * ops.max(ops.abs(labels), initial=0.0)


def _partners(used: Tensor) -> Tensor:
    """Whether two examples may share a triplet, shape `(batch, batch)`."""
    index = ops.arange(ops.shape(used)[0])
    return used[:, None] & used & ops.not_equal(index[:, None], index)


def _all_triplets(
    gaps: Tensor, tolerance: Tensor, distances: Tensor, partners: Tensor
) -> tuple[Tensor, Tensor]:
    """d(l, m) − d(l, n), and 1 where (l, m, n) is in S; both `(batch, batch, batch)`."""
    nearer = gaps[:, :, None] + tolerance < gaps[:, None, :]
    valid = nearer & partners[:, :, None] & partners[:, None, :]
    return distances[:, :, None] - distances[:, None, :], ops.cast(valid, "float32")


def _hard_triplets(
    gaps: Tensor, tolerance: Tensor, distances: Tensor, partners: Tensor
) -> tuple[Tensor, Tensor]:
    """The same for one triplet an anchor, both `(batch, 1, 1)`.

    The second is the next example. The third is the one whose label distance is closest to the
    second's without being equal; if it is the nearer of the two, they swap roles.
    """
    size = ops.shape(partners)[0]
    index = ops.arange(size)
    steps_ahead = ops.where(partners, ops.mod(index - index[:, None], size), size)
    steps_ahead = ops.cast(steps_ahead, "float32")  # A GPU has no `ArgMin` of integers.
    second = tf.one_hot(ops.argmin(steps_ahead, axis=1), size)
    farther_by = gaps - ops.sum(gaps * second, axis=1, keepdims=True)
    candidates = partners & (ops.abs(farther_by) > tolerance)
    third = tf.one_hot(
        ops.argmin(ops.where(candidates, ops.abs(farther_by), math.inf), axis=1), size
    )
    order = ops.sign(ops.sum(farther_by * third, axis=1))
    excess = order * ops.sum(distances * (second - third), axis=1)
    valid = ops.cast(ops.any(candidates, axis=1), "float32")
    return excess[:, None, None], valid[:, None, None]
