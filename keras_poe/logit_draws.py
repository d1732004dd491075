"""Draws of a linear head's logits under a Gaussian embedding, without drawing the embedding.

With z ~ N(μ, diag σ²), the logits zW are Gaussian with covariance Wᵀ diag(σ²) W. Each function
takes σ² `(batch, features)` and W `(features, units)`, and returns zero-mean noise to add to the
mean logits, shape `(batch, draws, units)`. Draws come in antithetic pairs.
"""

import math

import tensorflow as tf
from keras import ops

from keras_poe.tensors import Tensor

# Above this, the units² covariance costs more than shared noise does.
_MAX_CHOLESKY_UNITS = 12


def logit_variance(variance: Tensor, kernel: Tensor) -> Tensor:
    """The variance of each logit, shape `(batch, units)`."""
    return ops.matmul(variance, ops.square(kernel))


def two_point(variance: Tensor, kernel: Tensor, pairs: int, seed: Tensor) -> Tensor:
    """One deviation either way, which gives a squared error's expectation exactly."""
    return _antithetic(_deviation(variance, kernel))


def stratified(variance: Tensor, kernel: Tensor, pairs: int, seed: Tensor) -> Tensor:
    """A draw from each of `2 * pairs` equally likely slices of the Gaussian.

    Each logit has its own distribution, but all move together. That is unbiased for a loss that
    sums over logits, and for logits that share their weights.
    """
    offset = tf.random.stateless_uniform((ops.shape(variance)[0], pairs, 1), seed=seed)
    level = (ops.arange(pairs, dtype="float32")[:, None] + offset) / pairs
    size = math.sqrt(2) * ops.erfinv(ops.minimum(level, 1 - 1e-7))
    return _antithetic(size * _deviation(variance, kernel))


def joint(variance: Tensor, kernel: Tensor, pairs: int, seed: Tensor) -> Tensor:
    """Draws with the logits' full covariance, which are unbiased for any loss."""
    features, units = kernel.shape
    if units <= _MAX_CHOLESKY_UNITS and features >= 4 * units:
        products = ops.reshape(kernel[:, :, None] * kernel[:, None, :], (features, units * units))
        # A GPU rounds float32 products to 11 bits, far more than the jitter allows for.
        exact = "float64" if tf.config.get_visible_devices("GPU") else "float32"
        covariance = ops.matmul(ops.cast(variance, exact), ops.cast(products, exact))
        covariance = ops.reshape(ops.cast(covariance, "float32"), (-1, units, units))
        # The jitter follows the covariance's size, so that rounding cannot make it indefinite.
        jitter = 1e-5 * ops.stop_gradient(ops.max(covariance, axis=(1, 2), keepdims=True)) + 1e-12
        factor = tf.linalg.cholesky(covariance + jitter * ops.eye(units))
        noise = tf.random.stateless_normal((ops.shape(variance)[0], pairs, units), seed=seed)
        return _antithetic(tf.matmul(noise, factor, transpose_b=True))
    # The batch shares its noise, which leaves each example's expectation as it is.
    noise = tf.random.stateless_normal((pairs, features), seed=seed)
    scaled = ops.reshape(ops.sqrt(variance + 1e-12)[:, None, :] * noise, (-1, features))
    return _antithetic(ops.reshape(ops.matmul(scaled, kernel), (-1, pairs, units)))


def _deviation(variance: Tensor, kernel: Tensor) -> Tensor:
    return ops.sqrt(logit_variance(variance, kernel) + 1e-12)[:, None, :]


def _antithetic(noise: Tensor) -> Tensor:
    return ops.concatenate([noise, -noise], axis=1)


DRAWS = {"two_point": two_point, "stratified": stratified, "joint": joint}
