"""The faster layers against the stock layers that they replace."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keras_poe.backbones.networks.fused_activation import FusedActivation
from keras_poe.backbones.networks.fused_batch_normalization import FusedBatchNormalization
from keras_poe.backbones.networks.row_rescaling import RowRescaling
from keras_poe.backbones.networks.small_maps import SmallMapConv2D, SmallMapDepthwiseConv2D


def train_once(layer, x):
    """The output, the gradients, and the weights afterwards."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = layer(x, training=True)
        loss = tf.reduce_sum(tf.sin(tf.cast(y, "float32")))
    gradients = tape.gradient(loss, [x, *layer.trainable_weights])
    return [np.asarray(tf.cast(value, "float32")) for value in (y, *gradients, *layer.weights)]


def assert_same_training(fast_class, shape, tolerance=1e-4, **options):
    rng = np.random.default_rng(0)
    fast, stock = fast_class(**options), fast_class.__base__(**options)
    fast.build(shape)
    stock.build(shape)
    fast.set_weights([rng.uniform(-0.5, 0.5, weight.shape) for weight in fast.weights])
    stock.set_weights(fast.get_weights())
    x = tf.constant(rng.normal(1, 1, shape), "float32")
    for actual, expected in zip(train_once(fast, x), train_once(stock, x), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=tolerance * max(1, abs(expected).max()))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    height=st.integers(1, 7),
    width=st.integers(1, 7),
    size=st.integers(1, 5),
    stride=st.integers(1, 2),
    padding=st.sampled_from(["same", "valid"]),
)
@example(height=2, width=2, size=3, stride=1, padding="same")
@example(height=6, width=10, size=3, stride=2, padding="valid")
@example(height=9, width=12, size=5, stride=2, padding="same")
@example(height=14, width=13, size=5, stride=2, padding="valid")
@example(height=7, width=7, size=4, stride=1, padding="same")
@example(height=7, width=7, size=1, stride=1, padding="same")
def test_convolutions_match_stock(height, width, size, stride, padding):
    if padding == "valid":
        size = min(size, height, width)
    options = {"kernel_size": size, "strides": stride, "padding": padding, "activation": "tanh"}
    assert_same_training(SmallMapConv2D, (3, height, width, 4), filters=5, **options)
    assert_same_training(SmallMapDepthwiseConv2D, (3, height, width, 4), **options)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_matches_stock(policy):
    options = {"kernel_size": 3, "padding": "same", "dtype": policy, "tolerance": 0.05}
    assert_same_training(SmallMapConv2D, (3, 2, 2, 4), filters=5, **options)
    assert_same_training(SmallMapDepthwiseConv2D, (3, 2, 2, 4), **options)
    assert_same_training(FusedBatchNormalization, (3, 2, 2, 4), tolerance=0.05, dtype=policy)
    assert_same_training(FusedActivation, (3, 2, 2, 4), 0.05, activation="hard_silu", dtype=policy)


def test_rescaling_matches_stock():
    assert_same_training(RowRescaling, (2, 4, 5, 3), 0, scale=[1, 2, 3], offset=[0.1, 0.2, 0.3])


@pytest.mark.parametrize("activation", ["silu", "hard_silu"])
def test_activations_match_stock(activation):
    assert_same_training(FusedActivation, (3, 5, 6, 4), activation=activation)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((4, 3, 2, 5), {}),
        ((6, 5), {}),
        ((1, 1, 1, 5), {}),
        ((4, 3, 5), {}),
        ((4, 3, 2, 5), {"axis": 1}),
        ((4, 3, 2, 5), {"scale": False}),
        ((4, 3, 2, 5), {"synchronized": True}),
    ],
)
def test_batch_norm_matches_stock(shape, options):
    assert_same_training(FusedBatchNormalization, shape, momentum=0.9, **options)


def test_frozen_batch_norm_uses_and_keeps_its_statistics():
    layer = FusedBatchNormalization(trainable=False, epsilon=1e-9)
    x = keras.random.normal((4, 3), mean=5, seed=0)
    np.testing.assert_allclose(layer(x, training=True), x, rtol=1e-6)
    np.testing.assert_array_equal(layer.moving_mean, 0)
