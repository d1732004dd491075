"""Properties that hold for any logits."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from keras_poe import decoding, heads, links
from tests.library import support
from tests.library.support import FIVE, SCALES, close, normal, quick


def logits_for(link, scale, sizes=(0, 0.1, 1, 5, 30, 1e3, 1e6)):
    """Eight rows of each size, the first two with every logit at an extreme."""
    rows = normal(8, links.get(link).num_logits(scale))
    rows[0], rows[1] = 1, -1
    return tf.constant(np.concatenate([rows * np.float32(size) for size in sizes]))


def assert_valid(probabilities):
    assert np.min(probabilities) >= 0
    close(np.sum(probabilities, axis=-1), 1)


@pytest.mark.parametrize("link", links.LINKS)
@quick
@given(arrays("float32", (4, 5), elements=st.floats(-(2.0**100), 2.0**100, width=32)))
def test_any_logits_give_valid_probabilities(link, logits):
    logits = tf.constant(logits[:, : links.get(link).num_logits(FIVE)])
    for temperature in (0.125, 8.0):
        assert_valid(links.get(link).probabilities(logits, FIVE, temperature))


@pytest.mark.parametrize("link", links.LINKS)
def test_intervals_are_nested_inside_the_scale_and_hold_the_prediction(link):
    for scale in SCALES.values():
        prediction, probabilities = decoding.decode(logits_for(link, scale), scale, link)
        assert_valid(probabilities)
        assert np.min(decoding.std(probabilities, scale)) >= 0
        lower = upper = prediction.numpy()
        for price in (100.0, 1.0, 0.2, 1e-3, -1.0):
            wider = np.array(decoding.interval(probabilities, prediction, scale, price, 0.45))
            assert (wider[0] <= lower).all() and (upper <= wider[1]).all()
            lower, upper = wider
        assert (lower == scale.low).all() and (upper == scale.high).all()


@pytest.mark.parametrize("method", heads.METHODS)
def test_losses_and_gradients_are_finite_for_extreme_logits(method):
    head = support.head(method)
    logits = logits_for(head.link, FIVE)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        labels = support.labels_on(FIVE, len(logits))
        total = sum(loss(labels, logits) for _, loss in head.make_losses(FIVE).values())
    assert np.isfinite(total) and np.isfinite(tape.gradient(total, logits)).all()


@pytest.mark.parametrize("method", sorted(set(heads.METHODS) - {"earth_movers", "weighted_kappa"}))
def test_a_confident_mistake_still_has_a_gradient(method):
    head = support.head(method)
    wrong = {"softmax": [0, 0, 0, 0, 40], "stick_breaking": [-40] * 4}
    logits = tf.constant(
        [wrong.get(head.link, [40] * links.get(head.link).num_logits(FIVE))], "float32"
    )
    with tf.GradientTape() as tape:
        tape.watch(logits)
        total = head.make_losses(FIVE)["loss"][1]([0], logits)
    assert np.abs(tape.gradient(total, logits)).max() > 0.01


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("scale", ["even", "uneven", "two"])
def test_the_median_is_the_count_of_passed_thresholds(link, scale):
    logits = logits_for(link, SCALES[scale], (0.1, 1, 30))
    median, count = (
        decoding.decode(logits, SCALES[scale], link, d)[0] for d in ("median", "count")
    )
    close(median, count)


def test_the_median_and_deviation_of_bins_are_those_of_a_flat_density():
    scale = SCALES["binned"]
    flat = tf.fill((1, 12), 1 / 12)
    close(decoding.median(flat, scale), [0])
    close(decoding.std(flat, scale), [18 / np.sqrt(12)])
    close(decoding.median(tf.constant([[0.25, 0.75] + [0] * 10]), scale), [-7])


def test_the_deviation_is_in_the_users_units():
    close(decoding.std(tf.constant([[0.5, 0.5]]), SCALES["two"]), [500])
