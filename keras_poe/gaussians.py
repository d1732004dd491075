"""Diagonal Gaussians, held as `(batch, 2, units)`: mean, then log variance."""

from typing import Any

import tensorflow as tf
from keras import ops

from keras_poe.tensors import Tensor, split_gaussian


def _distributions() -> Any:
    # It takes seconds to import, and prediction never needs it.
    with tf.init_scope():
        import tensorflow_probability as tfp

        return tfp.distributions


def distribution(embedding: Tensor) -> Any:
    """The `tfp.distributions.MultivariateNormalDiag` of Li et al. (2021), Eq. 9."""
    mean, log_variance = split_gaussian(embedding)
    return _distributions().MultivariateNormalDiag(mean, scale_diag=ops.exp(log_variance / 2))


def by_unit(embedding: Tensor) -> Any:
    """The same as a `Normal` for each unit, which can also sample a replica's empty batch."""
    mean, log_variance = split_gaussian(embedding)
    return _distributions().Normal(mean, ops.exp(log_variance / 2))


def kl_from_standard(embedding: Tensor) -> Tensor:
    """KL divergence from N(0, I), shape `(batch,)`. Li et al. (2021), Eq. 18."""
    return ops.sum(by_unit(embedding).kl_divergence(_distributions().Normal(0.0, 1.0)), axis=-1)


def symmetric_kl(embedding: Tensor) -> Tensor:
    """Symmetric KL divergence of every pair, shape `(batch, batch)`. Li et al. (2021), Eq. 16."""
    mean, log_variance = split_gaussian(embedding)
    mean = _centered(mean)
    precision = ops.exp(-log_variance)
    # Expanding the square leaves matrix products, and no (batch, batch, units) tensor.
    one_way = (
        ops.matmul(ops.exp(log_variance) + ops.square(mean), ops.transpose(precision))
        - 2 * ops.matmul(mean, ops.transpose(mean * precision))
        + ops.sum(ops.square(mean) * precision, axis=-1)
    )
    return (one_way + ops.transpose(one_way)) / 2 - mean.shape[-1]


def squared_wasserstein(embedding: Tensor) -> Tensor:
    """Squared 2-Wasserstein distance of every pair, shape `(batch, batch)`.

    Li et al. (2021), Eq. 17.
    """
    mean, log_variance = split_gaussian(embedding)
    points = _centered(ops.concatenate([mean, ops.exp(log_variance / 2)], axis=-1))
    squares = ops.sum(ops.square(points), axis=-1)
    return squares[:, None] + squares - 2 * ops.matmul(points, ops.transpose(points))


def harmonic_mean_score(embedding: Tensor) -> Tensor:
    """The unitless uncertainty score of Li et al. (2021), section 4.1: D / Σ 1/σ."""
    _, log_variance = split_gaussian(embedding)
    return 1 / ops.mean(ops.exp(-log_variance / 2), axis=-1)


def _centered(points: Tensor) -> Tensor:
    # Distances ignore a common shift, which would cost precision in the expanded squares.
    return points - ops.stop_gradient(ops.mean(points, axis=0))


DISTANCES = {"skl": symmetric_kl, "wasserstein": squared_wasserstein}
