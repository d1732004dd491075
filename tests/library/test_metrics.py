"""Metrics against scikit-learn and NumPy, however the data is batched."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from keras_poe import Scale, metrics
from tests.library.support import FIVE, GRADES, close, normal, quick

SCALE = Scale([0, 1, 3, 7, 20])


def in_batches(metric, cut, *arrays):
    for rows in (slice(None, cut), slice(cut, None)):
        metric.update_state(*(array[rows] for array in arrays))
    return metric.result()


@quick
@given(st.integers(0, 1000), st.integers(0, 20))
def test_against_scikit_learn_with_an_absent_level(seed, cut):
    rng = np.random.default_rng(seed)
    a, b, w = rng.choice([0, 1, 3, 4], 20), rng.integers(0, 5, 20), rng.uniform(0.1, 2, 20)
    true, predicted, p = SCALE.values[a], SCALE.values[b], rng.dirichlet(np.ones(5), 20)
    errors = np.abs(true - predicted)
    by_level = [np.average(errors[a == k], weights=w[a == k]) for k in set(a)]
    kappa = sk.cohen_kappa_score(a, b, labels=range(5), weights="quadratic", sample_weight=w)
    for metric, expected in [
        (
            metrics.MeanAbsoluteError(SCALE),
            sk.mean_absolute_error(true, predicted, sample_weight=w),
        ),
        (metrics.Accuracy(SCALE), sk.accuracy_score(a, b, sample_weight=w)),
        (metrics.OffByOneAccuracy(SCALE), np.average(np.abs(a - b) <= 1, weights=w)),
        (metrics.CumulativeScore(SCALE, 3), np.average(errors <= 3, weights=w)),
        (metrics.QuadraticKappa(SCALE), kappa),
        (metrics.MacroMAE(SCALE), np.mean(by_level)),
        (metrics.WorstClassMAE(SCALE), np.max(by_level)),
    ]:
        close(in_batches(metric, cut, true[:, None], predicted, w), expected)
        metric.reset_state()
        close(metric.result(), 0)
    squares = np.square(p.cumsum(axis=1) - (a[:, None] <= np.arange(5))).sum(axis=1)
    score = in_batches(metrics.RankedProbabilityScore(SCALE), cut, true, p, w)
    close(score, np.average(squares, weights=w))


def test_angular_and_euclidean_errors():
    a, b = normal(9, 2), normal(9, 2, seed=1)
    cosine = np.prod(np.sin([a[:, 0], b[:, 0]]), axis=0)  # The spherical law of cosines.
    cosine += np.cos(a[:, 0]) * np.cos(b[:, 0]) * np.cos(a[:, 1] - b[:, 1])
    expected = np.degrees(np.arccos(cosine)).mean()
    close(in_batches(metrics.AngularError(radians=True), 2, a, b), expected)
    close(metrics.AngularError()(np.degrees(a), np.degrees(b)), expected)
    close(metrics.AngularError()(a, a), 0)
    close(in_batches(metrics.EuclideanError(), 2, a, b), np.linalg.norm(a - b, axis=1).mean())


def test_names_logits_and_a_single_level():
    close(metrics.MeanAbsoluteError(GRADES)(["none", "mild"], ["severe", "mild"]), 1)
    close(metrics.MeanAbsoluteError(GRADES, link="logit")(["none"], [[2.0, -1.0]]), 1)
    close(metrics.QuadraticKappa(FIVE)([3, 3], [3, 3]), 1)


@pytest.mark.parametrize(
    ("true", "predicted"), [([1, 2], [1]), ([1, 2], np.eye(2)), ([1, 9], [1, 1])]
)
def test_mismatched_shapes_and_wrong_labels_are_refused(true, predicted):
    with pytest.raises(ValueError):
        metrics.MeanAbsoluteError(FIVE)(true, predicted)
