"""Li et al. (2021), against hand-worked values, NumPy, tfp and plain loops."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import keras_poe as poe
from keras_poe import decoding, gaussians
from tests.library import support
from tests.library.support import FIVE, close, normal, quick

EMBEDDING = normal(7, 2, 3)
MEAN, STD = EMBEDDING[:, 0], np.exp(EMBEDDING[:, 1] / 2)
RANKS = np.array([0, 4, 2, 2, 1, 3, 0])
TENS = poe.Scale.range(10, 50, 10)


def test_eqs_1_2_and_11_regression():
    draws = normal(7, 3, 2)
    errors = 10 + 10 * RANKS[:, None] - (30 + 10 * draws[..., 0])
    loss = poe.losses.SquaredError(TENS)
    close(loss(10 + 10 * RANKS, draws[:, 0]), np.mean(errors[:, 0] ** 2))
    close(loss(10 + 10 * RANKS, draws), np.mean(errors**2))


def test_eqs_3_and_12_classification():
    draws = normal(7, 3, 5)
    each = -special.log_softmax(draws, axis=-1)[np.arange(7), :, RANKS]
    loss = poe.losses.ClassCrossentropy(TENS)
    close(loss(10 + 10 * RANKS, draws[:, 0]), each[:, 0].mean())
    close(loss(10 + 10 * RANKS, draws), each.mean())


def test_eqs_5_and_13_ranking_where_one_logit_is_the_difference_of_two():
    pairs = normal(7, 3, 4, 2)
    passed = (RANKS[:, None] > np.arange(4))[:, None]
    log_p = special.log_softmax(pairs, axis=-1)
    each = -np.where(passed, log_p[..., 1], log_p[..., 0]).sum(axis=-1)
    loss, logits = poe.losses.OrdinalCrossentropy(TENS), pairs[..., 1] - pairs[..., 0]
    close(loss(10 + 10 * RANKS, logits[:, 0]), each[:, 0].mean())
    close(loss(10 + 10 * RANKS, logits), each.mean())


def test_eqs_4_and_6_decoding():
    logits = np.log([[0.35, 0.05, 0.2, 0.2, 0.2]])
    for how, expected in {"mode": 10, "median": 30, "mean": 28.5}.items():
        close(decoding.decode(logits, TENS, "softmax", how)[0], [expected])
    close(decoding.decode(np.array([[1.0, -1, 2, -3]]), TENS, "logit", "count")[0], [30])


def test_eq_9_the_embedding_and_its_score():
    layer, x = support.embedding(initial_std=1.0), normal(7, 4)
    output = layer(x)
    kernel, bias, variance_kernel, variance_bias = layer.get_weights()
    distribution, std = (
        layer.distribution(output),
        np.exp((x @ variance_kernel + variance_bias) / 2),
    )
    assert type(distribution).__name__ == "MultivariateNormalDiag"
    close(distribution.mean(), np.tanh(x @ kernel + bias))
    close(distribution.stddev(), std)
    close(layer.score(output), 5 / np.sum(1 / std, axis=1))


def test_normalized_noise_is_a_batch_norm_without_scale_or_offset():
    layer, x = support.embedding(noise="normalized", initial_std=1.0), normal(7, 4)
    output = layer(x, training=True)
    raw = x @ layer.log_variance.kernel.numpy()
    close(output[:, 1], (raw - raw.mean(axis=0)) / np.sqrt(raw.var(axis=0) + 1e-3), 1e-4)
    assert not layer.norm.trainable_weights


def test_eqs_16_to_18_distances():
    rows = gaussians.distribution(EMBEDDING)
    one_way = np.array([rows[i].kl_divergence(rows) for i in range(7)])
    close(gaussians.symmetric_kl(EMBEDDING), one_way + one_way.T, 1e-4)
    squares = (MEAN[:, None] - MEAN) ** 2 + (STD[:, None] - STD) ** 2
    close(gaussians.squared_wasserstein(EMBEDDING), squares.sum(axis=-1), 1e-4)
    close(poe.losses.VIBLoss()(None, EMBEDDING), np.sum(MEAN**2 + STD**2 - np.log(STD**2) - 1) / 14)


def test_distances_survive_a_large_common_mean():
    shifted = EMBEDDING + np.float32([[1000], [0]])
    for distance in gaussians.DISTANCES.values():
        close(distance(shifted), distance(EMBEDDING), 2e-3)


def triplets(labels, mining):
    """Eq. 15's S, or supplement G's choice from it."""
    count = len(labels)

    def gap(a, b):
        return np.linalg.norm(np.subtract(labels[a], labels[b]))

    if mining == "all":
        orders = itertools.permutations(range(count), 3)
        return [(a, m, n) for a, m, n in orders if gap(a, m) < gap(a, n)]
    found = []
    for a in range(count):
        m = (a + 1) % count
        others = [n for n in range(count) if n not in (a, m) and gap(a, n) != gap(a, m)]
        if others:
            n = min(others, key=lambda n: abs(gap(a, n) - gap(a, m)))
            found.append((a, m, n) if gap(a, m) < gap(a, n) else (a, n, m))
    return found


@pytest.mark.parametrize("mining", ["hard", "all"])
@pytest.mark.parametrize(
    "labels",
    [
        [20, 30, 50, 31, 77, 16, 45],
        [1930, 1940, 1970, 1950, 1940, 9000, 1930],
        [1, 1, 2, 2, 3, 3, 2],
        [[0, 0], [3, 4], [5, 0], [1, 9], [0, 5], [-2, 2], [3, 4]],
        [4, 4, 4, 4],
        [1, 2],
        [1],
    ],
    ids=str,
)
def test_eq_15_against_a_loop(labels, mining):
    embedding = EMBEDDING[: len(labels)]
    for name, distance in gaussians.DISTANCES.items():
        d = distance(embedding).numpy()
        hinges = [max(0, d[a, m] + 2 - d[a, n]) for a, m, n in triplets(labels, mining)]
        loss = poe.losses.OrdinalDistributionLoss(name, 2.0, mining)
        close(loss(labels, embedding), np.mean(hinges or [0]))


@quick
@given(st.lists(st.integers(0, 3), min_size=7, max_size=7), st.sampled_from([0.1, 1e3]))
def test_ties_among_all_triplets_survive_a_change_of_units(labels, unit):
    loss = poe.losses.OrdinalDistributionLoss(mining="all")
    close(loss((np.array(labels) + 7) * unit, EMBEDDING), loss(labels, EMBEDDING))


@pytest.mark.parametrize("mining", ["hard", "all"])
def test_an_example_of_weight_zero_is_in_no_triplet(mining):
    loss, kept = poe.losses.OrdinalDistributionLoss(mining=mining), np.arange(7) != 2
    close(loss(RANKS, EMBEDDING, kept), loss(RANKS[kept], EMBEDDING[kept]))


def test_table_11_violated_share():
    d = gaussians.symmetric_kl(EMBEDDING).numpy()
    expected = np.mean([d[a, m] >= d[a, n] for a, m, n in triplets(RANKS, "all")])
    close(poe.losses.OrdinalDistributionLoss().violated_share(RANKS, EMBEDDING), expected)


def test_eq_19_weighs_the_three_terms():
    model = support.regressor({"y": FIVE}, head=support.head("classification", loss_weight=1.0))
    model.compile()
    out = model(normal(7, 4), training=True)
    expected = (
        poe.losses.ClassCrossentropy(FIVE)(RANKS, out["y_logits"])
        + 0.1 * poe.losses.OrdinalDistributionLoss()(RANKS, out["embedding"])
        + 0.01 * poe.losses.VIBLoss()(None, out["embedding"])
    )
    close(model.compute_loss(None, RANKS, out), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: poe.losses.OrdinalDistributionLoss()([np.nan] * 7, EMBEDDING), "nan"),
        (lambda: poe.losses.OrdinalDistributionLoss()([1], EMBEDDING), "1 labels for 7"),
        (lambda: poe.losses.OrdinalDistributionLoss("l2"), "distance='l2'"),
        (lambda: poe.losses.VIBLoss()(None, MEAN), r"\(batch, 2, units\)"),
        (lambda: poe.losses.OrdinalCrossentropy(FIVE)(RANKS, normal(7, 5)), r"\(batch, 4\)"),
        (lambda: poe.losses.OrdinalCrossentropy(FIVE)([1], normal(7, 4)), "1 labels for 7"),
        (lambda: poe.Head("rankng"), "Did you mean 'ranking'"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
