"""Guo et al. (2021), and the variants of its Tables 2 to 4."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import special

import keras_poe as poe
from keras_poe import decoding
from keras_poe.layers import OrderedBiasDense
from tests.library import support
from tests.library.support import close, normal

X = normal(6, 4)
SIX = poe.Scale.bins(0, 12, 6)
Y = np.array([0, 1.99, 2, 7, 11, 12])
PASSED = np.floor(Y / 2)[:, None] > np.arange(5)


def built(units=5, **options):
    layer = OrderedBiasDense(units, **options)
    layer.build((None, 4))
    return layer


def eq_3(logits):
    return -special.log_expit(np.where(PASSED, logits, -logits)).sum(axis=1).mean()


def eq_6(kernel, variance_weight=0.2):
    norms, n = np.linalg.norm(kernel, axis=0), kernel.shape[1]
    f = (kernel / norms).T @ (kernel / norms) - np.eye(n)
    return 1 - f.sum() / (n * n - n) + variance_weight * norms.var()


def test_eqs_1_3_and_4():
    logits = normal(6, 5)
    close(SIX.exceeds(Y), PASSED)
    close(poe.losses.OrdinalCrossentropy(SIX)(Y, logits), eq_3(logits))
    logits[0] = 0
    close(decoding.decode(logits, SIX, "logit", "count")[0], 2 * ((logits >= 0).sum(axis=1) + 0.5))


@pytest.mark.parametrize(("max_gap", "eq_7"), [(1.0, 0.4 + 1.0 + 0.8), (None, 0.4 + 0.8)])
def test_eqs_6_7_and_10(max_gap, eq_7):
    layer = built(max_gap=max_gap, plane_weight=1.5, gap_weight=0.03, norm_variance_weight=0.5)
    kernel = normal(4, 5)
    layer.set_weights([kernel, np.array([3.0]), np.array([0.1, 0.7, 2.0, -0.3])])
    bias = [3 + 0.1 + 0.7, 3 + 0.7, 3, 3 - 2.0, 3 - 2.0 + 0.3]
    close(layer.bias, bias)
    close(layer(X), X @ kernel + bias)
    close(sum(layer.losses), 1.5 * eq_6(kernel, 0.5) + 0.03 * eq_7)


def test_eq_9_with_an_even_count_stores_the_bias_at_half():
    layer = built(4)
    layer.set_bias(np.array([5.0, 3, 2, -1]))
    close(np.concatenate(layer.get_weights()[1:]), [2, 2, 1, 3])


@pytest.mark.parametrize(("biases", "expected"), [("direct", [-1, 0, 0, 0, 1]), ("gaps", [-1] * 4)])
def test_eq_8_stored_biases_cancel_and_stored_gaps_do_not(biases, expected):
    layer = built(biases=biases, initial_gap=0.1, gap_weight=1.0)
    with tf.GradientTape() as tape:
        penalty = sum(layer.losses)
    close(tape.gradient(penalty, layer.weights[-1]), expected)


@pytest.mark.parametrize(("planes", "norm"), [("unit_norm", 1.0), ("equal_norm", 2.5)])
def test_table_2_equal_norms(planes, norm):
    layer, kernel = built(planes=planes), normal(4, 5)
    layer.stored_kernel.assign(kernel)
    if planes == "equal_norm":
        layer.norm.assign(norm)
        assert layer.norm.trainable
    close(layer.kernel, norm * kernel / np.linalg.norm(kernel, axis=0))
    close(sum(layer.losses), 0.5 * eq_6(kernel, 0))


@pytest.mark.parametrize("variant", ["", "_bias_only", "_weights_only", "_combined"])
def test_eq_2_and_table_4_objectives(variant):
    head = support.head(f"ordered{variant}", loss_weight=1.0, second_loss_weight=0.3)
    model = support.regressor({"y": SIX}, head=head, embedding=None)
    model.compile()
    layer, bias = model.head_layer("y"), np.array([0.2, 0.1, 0, -0.1, -0.2])
    layer.set_bias(bias)
    kernel = layer.kernel.numpy()
    logits = model.backbone(X).numpy() @ kernel + bias * (variant != "_weights_only")
    hinge = 0.3 * np.maximum(np.diff(logits), 0).sum(axis=1).mean()  # Eqs. 11 and 12.
    extra = {"": 0.5 * eq_6(kernel) + 0.01 * 1.6, "_bias_only": 0.01 * 1.6}.get(variant, hinge)
    close(model.compute_loss(X, Y, model(X)), eq_3(logits) + extra)
    assert np.allclose(kernel, kernel[:, :1]) == (variant == "_bias_only")


def test_positive_gaps_keep_their_order():
    layer = built(biases="positive_gaps")
    layer.weights[-1].assign([-5, 2, -1, 0])
    assert (np.diff(layer.bias) < 0).all()


def test_one_threshold_has_no_gaps_and_no_penalties():
    layer = built(1)
    assert not layer.losses and all(weight.numpy().size for weight in layer.weights)


@pytest.mark.parametrize(
    "options", [{"min_gap": 1.0, "max_gap": 0.5}, {"gap_weight": -1}, {"planes": "x"}, {"units": 0}]
)
def test_a_wrong_argument_is_named(options):
    with pytest.raises(ValueError, match=f"Received: {next(iter(options))}="):
        built(**options)
