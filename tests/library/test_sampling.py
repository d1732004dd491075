"""The logit-space losses and the marginal prediction, against drawing the embedding itself."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe import links
from tests.library import support
from tests.library.support import FIVE, close, normal

EMBEDDING = tf.constant(normal(3, 2, 24) * np.float32([[0.7], [0.5]]))
REPEATS = 12


def estimates(method, scale, **options):
    """The mean and standard error of the loss and of its gradients, all in one vector."""
    keras.utils.set_random_seed(0)  # Layers that are compared start alike, and drop out alike.
    head = support.head(method, num_samples=400, **options)
    layer, terms, rows = head.make_layer(scale), head.make_losses(scale).values(), []
    labels = support.labels_on(scale, 3)
    for _ in range(REPEATS):
        with tf.GradientTape() as tape:
            tape.watch(EMBEDDING)
            logits = layer(EMBEDDING, training=True)
            total = sum(loss(labels, logits) for _, loss in terms)
        gradients = tape.gradient(total, [EMBEDDING, *layer.trainable_weights])
        rows.append(np.concatenate([np.ravel(value) for value in (total, *gradients)]))
    return np.array(rows)


@pytest.mark.parametrize(
    ("method", "levels", "dropout"),
    [
        ("regression", 5, 0.0),
        ("ranking", 5, 0.0),
        ("ranking", 5, 0.5),
        ("classification", 5, 0.0),  # By a Cholesky factor.
        ("classification", 5, 0.5),
        ("classification", 30, 0.5),  # By shared noise.
        ("ordered_combined", 5, 0.0),
        ("corn", 5, 0.0),
        ("cumulative_probit", 5, 0.0),
        ("poisson", 5, 0.0),
    ],
)
def test_the_fast_loss_and_its_gradients_agree_with_literal_sampling(method, levels, dropout):
    scale = poe.Scale.range(1, levels)
    fast = estimates(method, scale, dropout=dropout)
    literal = estimates(method, scale, dropout=dropout, sampling="literal")
    difference = fast - literal
    error = difference.std(axis=0, ddof=1) / np.sqrt(REPEATS)
    scores = np.abs(difference.mean(axis=0)) / (error + 1e-6)
    assert error[0] < 0.02 * fast[:, 0].mean()
    assert scores[0] < 4 and np.mean(scores**2) < 2.5 and scores.max() < 8
    if not dropout:
        assert fast.var(axis=0).sum() < literal.var(axis=0).sum()


def test_the_regression_loss_is_exact():
    scale, y = poe.Scale.range(-2, 2), np.array([-2, 0, 1])  # Its unit is 1 and its middle 0.
    layer = support.head("regression").make_layer(scale)
    loss = poe.losses.SquaredError(scale)(y, layer(EMBEDDING, training=True))
    w, (mean, log_variance) = layer.kernel.numpy()[:, 0], EMBEDDING.numpy().transpose(1, 0, 2)
    close(loss, np.mean((y - mean @ w) ** 2 + np.exp(log_variance) @ w**2))


@pytest.mark.parametrize("name", links.LINKS)
def test_marginalize_is_near_the_monte_carlo_average_of_eq_8(name):
    link = links.get(name)
    units = link.num_logits(FIVE)
    kernel = normal(24, units) / 4
    bias = link.prior_logits(np.array([0.05, 0.15, 0.6, 0.15, 0.05]), FIVE).astype("float32")
    if isinstance(link, links.Thresholds):  # Trained planes are nearly parallel.
        kernel = kernel[:, :1] + kernel / 10
    if name == "normal":  # The spread's own noise is not averaged over.
        kernel[:, 1] = 0
    mean, variance = EMBEDDING[:, 0].numpy(), np.exp(EMBEDDING[:, 1])
    draws = mean + np.sqrt(variance) * normal(20_000, 3, 24, seed=1)
    expected = np.mean(link.probabilities(tf.constant(draws @ kernel + bias), FIVE), axis=0)
    logits = tf.constant(mean @ kernel + bias)
    marginal = link.probabilities(link.marginalize(logits, variance, kernel), FIVE)
    error = np.abs(marginal - expected).max()
    assert error < {"softmax": 0.06, "cloglog": 0.08}.get(name, 0.02)
    assert error < 0.6 * np.abs(link.probabilities(logits, FIVE) - expected).max()


def test_inference_and_the_marginal_objective_draw_nothing():
    layer = poe.layers.GaussianDense(4, "logit", objective="marginal")
    logits, kernel = layer(EMBEDDING, training=True), layer.kernel.numpy()
    variance = np.exp(EMBEDDING[:, 1]) @ kernel**2
    close(logits, EMBEDDING[:, 0] @ kernel / np.sqrt(1 + np.pi * variance / 8))
    close(layer(EMBEDDING), logits)


@pytest.mark.parametrize("sampling", ["auto", "literal"])
def test_a_seed_reproduces_draws_that_change_with_each_call(sampling):
    options = {"objective": "expected", "sampling": sampling, "kernel_initializer": "ones"}
    a, b = (poe.layers.GaussianDense(2, seed=5, **options) for _ in range(2))
    first = a(EMBEDDING, training=True)
    close(b(EMBEDDING, training=True), first)
    assert not np.allclose(a(EMBEDDING, training=True), first)
