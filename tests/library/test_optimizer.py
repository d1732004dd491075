"""The optimizer against Keras's own, and Muon against a singular value decomposition."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_poe as poe
from keras_poe.optimizer import orthogonalize
from tests.library import support
from tests.library.support import FIVE, close, labels_on, normal, quick


def by_svd(kernel):
    """Newton-Schulz steps act on each singular value alone."""
    left, values, right = np.linalg.svd(
        kernel.reshape(-1, kernel.shape[-1]).astype("float64"), False
    )
    values /= np.sum(values**4) ** 0.25
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    result = (left * values @ right).reshape(kernel.shape)
    return result / np.sqrt(np.mean(result**2))


def after_steps(optimizer, start, count=4):
    weights = keras.Variable(start)
    for step in range(count):
        optimizer.apply([weights + normal(*start.shape, seed=step + 1)], [weights])
    return weights.numpy()


@quick
@given(channels=st.integers(1, 6), filters=st.integers(2, 20), power=st.integers(-4, 8))
def test_orthogonalizing_matches_the_svd_at_any_scale(channels, filters, power):
    kernel = normal(3, 3, channels, filters) * np.float32(10.0**power)
    close(orthogonalize(tf.constant(kernel)), by_svd(kernel), 1e-3)


def test_bfloat16_takes_nearly_the_same_direction():
    kernel = normal(3, 3, 16, 64) * np.geomspace(1, 1e-3, 64, dtype="float32")
    assert np.mean(orthogonalize(tf.constant(kernel), "bfloat16") * by_svd(kernel)) > 0.99


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_degenerate_gradients_give_bounded_steps(dtype):
    close(orthogonalize(tf.zeros((3, 3, 2, 4)), dtype), 0)
    close(orthogonalize(tf.fill((3, 3, 2, 4), 1e-20), dtype), 0)
    close(orthogonalize(tf.ones((3, 3, 2, 4)), dtype), 1, 0.05)


def test_muon_steps_along_its_nesterov_momentum():
    expected, velocity = normal(3, 3, 2, 4), 0
    found = after_steps(poe.FusedOptimizer(0.1), expected)
    for step in range(4):
        gradient = expected + normal(3, 3, 2, 4, seed=step + 1)
        velocity = 0.8 * velocity + gradient
        expected = expected - 0.05 * by_svd(gradient + 0.8 * velocity)
    close(found, expected, 1e-4)


@pytest.mark.parametrize("shape", [(4,), (3, 2), (1, 1, 3, 4), (3, 3, 4, 1), (3, 3, 1, 257)])
def test_muon_leaves_other_weights_to_adam(shape):
    start = normal(*shape)
    found = after_steps(poe.FusedOptimizer(0.1), start)
    close(found, after_steps(keras.optimizers.Adam(0.1, epsilon=1e-8), start), 1e-4)


def test_adam_and_sgd_match_keras():
    start = normal(3, 3, 2, 4)
    for ours, stock in (
        (poe.FusedOptimizer(0.1, "sgd"), keras.optimizers.SGD(0.1, 0.9)),
        (poe.FusedOptimizer(0.1, "adam", weight_decay=0.5), keras.optimizers.AdamW(0.1, 0.5)),
    ):
        close(after_steps(ours, start), after_steps(stock, start), 1e-4)


def test_weight_decay_spares_biases():
    kernel, bias = keras.Variable([[2.0]]), keras.Variable([2.0])
    optimizer = poe.FusedOptimizer(0.1, "sgd", weight_decay=0.5)
    optimizer.apply([0 * kernel, 0 * bias], [kernel, bias])
    close([kernel[0, 0], bias[0]], [1.9, 2])


def test_the_factor_reaches_the_heads_alone():
    model = support.regressor({"a": FIVE, "b": FIVE}, head={"a": "ordered", "b": "hybrid"})
    weights = model.trainable_weights
    before = [weight.numpy() for weight in weights]
    optimizer = poe.FusedOptimizer(0.1, "sgd", head_rate_factor=3)
    optimizer.apply([tf.ones(weight.shape) for weight in weights], weights)
    in_heads = {id(weight) for layer in model.head_layers for weight in layer.weights}
    for old, weight in zip(before, weights, strict=True):
        close(old - weight.numpy(), 0.3 if id(weight) in in_heads else 0.1)


def test_a_saved_model_goes_on_training_as_the_original_does(tmp_path):
    network = keras.Sequential([keras.Input((5, 5, 2)), keras.layers.Conv2D(4, 3)])
    model = support.regressor({"y": FIVE}, network, head="hybrid", embedding=None)
    model.compile(poe.FusedOptimizer(poe.LinearCycle(0.1, 6, 0.3), head_rate_factor=0.5))
    x, y = normal(8, 5, 5, 2), labels_on(FIVE, 8)
    losses = model.fit(x, y, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in (model, loaded):
        each.fit(x, y, shuffle=False, verbose=0)
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        close(ours, theirs)


@quick
@given(steps=st.integers(1, 30), warmup=st.floats(0, 1))
def test_a_cycle_trains_at_every_step_and_reaches_its_peak(steps, warmup):
    rates = np.asarray(poe.LinearCycle(2.0, steps, warmup)(np.arange(steps + 2)))
    assert rates[:steps].min() > 0 and rates.max() == 2 and not rates[steps:].any()


@pytest.mark.parametrize(
    "mistake", [{"method": "lion"}, {"momentum": 1}, {"muon_dtype": "half"}, {"weight_decay": -1}]
)
def test_mistakes_are_named(mistake):
    with pytest.raises(ValueError, match=f"`{next(iter(mistake))}`"):
        poe.FusedOptimizer(**mistake)
