"""Small models for the export tests."""

import keras
import numpy as np

import keras_poe as poe


def table_model(targets, head="ranking", **options):
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "relu")])
    return poe.OrdinalRegressor(backbone, targets, head, **options)


def rows(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 4)).astype("float32")


def assert_matches(got, expected, model):
    """Every output is within 1e-4 of its scale's range, and names and flags are equal."""
    assert set(got) == set(expected)
    for key, wanted in expected.items():
        assert got[key].shape == wanted.shape, key
        if wanted.dtype.kind in "Ub":
            assert got[key].tolist() == wanted.tolist(), key
            continue
        scale = model.scales.get(key) or model.scales.get(key.rpartition("_")[0])
        span = 1 if scale is None or key.endswith("_probabilities") else scale.high - scale.low
        np.testing.assert_allclose(got[key], wanted, rtol=0, atol=1e-4 * span, err_msg=key)


def predict(model, inputs):
    """`predict`'s outputs, without the cost of tracing it."""
    return model.to_predictions(model(inputs))
