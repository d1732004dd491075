"""The custom layers against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from keras_poe.backbones.networks.capsules import Capsules
from keras_poe.backbones.networks.grid_pooling import GridPooling
from keras_poe.backbones.networks.local_response_normalization import LocalResponseNormalization


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype("float32")


@pytest.mark.parametrize("routings", [1, 2, 3])
def test_capsules_route_by_agreement(routings):
    layer, x = Capsules(3, 4, routings), 3 * normal(2, 5, 6)
    actual = layer(x)
    votes = np.einsum("bni,knoi->bkno", x, layer.kernel.numpy())
    logits = np.zeros((2, 3, 5))
    for _ in range(routings):
        total = np.einsum("bkn,bkno->bko", softmax(logits, axis=1), votes)
        length = np.linalg.norm(total, axis=-1, keepdims=True)
        outputs = total * length / (1 + length**2)
        logits += np.einsum("bko,bkno->bkn", outputs, votes)
    np.testing.assert_allclose(actual, outputs, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(height=st.integers(1, 12), width=st.integers(1, 12), size=st.integers(1, 8))
def test_grid_pooling_averages_each_cell(height, width, size):
    def cell(index, length):
        return slice(math.floor(index * length / size), math.ceil((index + 1) * length / size))

    x = normal(2, height, width, 3)
    actual = GridPooling(size)(x).numpy()
    for row, column in np.ndindex(size, size):
        expected = x[:, cell(row, height), cell(column, width)].mean(axis=(1, 2))
        np.testing.assert_allclose(actual[:, row, column], expected, atol=1e-5)


def test_local_response_normalization():
    x = 100 * normal(2, 2, 2, 8)
    sums = np.stack([(x[..., max(c - 2, 0) : c + 3] ** 2).sum(-1) for c in range(8)], axis=-1)
    expected = x / (1 + 1e-4 * sums / 5) ** 0.75
    np.testing.assert_allclose(LocalResponseNormalization()(x), expected, rtol=1e-4)


@pytest.mark.parametrize("make", [lambda: Capsules(3, 16, routings=0), lambda: GridPooling(0)])
def test_sizes_must_be_positive(make):
    with pytest.raises(ValueError, match="must be positive"):
        make()
