"""Small seeded inputs and models for the library's tests."""

import keras
import numpy as np
from hypothesis import settings

import keras_poe as poe

FIVE = poe.Scale.range(0, 4)
GRADES = poe.Scale(["none", "mild", "severe"])
SCALES = {
    "even": poe.Scale.range(20, 60, 2),
    "uneven": poe.Scale([-3, 0, 0.5, 4, 20]),
    "binned": poe.Scale.bins(-9, 9, 12),
    "names": GRADES,
    "two": poe.Scale([1000, 2000]),
}
quick = settings(derandomize=True, deadline=None, max_examples=12, database=None)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=tolerance, atol=tolerance)


def labels_on(scale, count, seed=0):
    return np.random.default_rng(seed).choice(scale.values, count).astype("float32")


def backbone(features=6):
    inputs = keras.Input((4,))
    return keras.Model(inputs, keras.layers.Dense(features, "tanh")(inputs))


def head(method="ranking", **options):
    """A head that does not depend on the package's defaults."""
    return poe.Head(method, **{"objective": "expected", "num_samples": 4, **options})


def embedding(**options):
    fixed = {"units": 5, "activation": "tanh", "noise": "learned", "initial_std": 0.5}
    return poe.layers.GaussianEmbedding(**{**fixed, **options})


def regressor(targets, network=None, **options):
    keras.utils.set_random_seed(0)
    fixed = {"head": head(), "embedding": embedding(), "ordinal_weight": 0.1, "vib_weight": 0.01}
    return poe.OrdinalRegressor(network or backbone(), targets, **{**fixed, **options})


def functional(**compile_options):
    """Both papers from the public parts, under stock `compile`."""
    keras.utils.set_random_seed(0)
    inputs = keras.Input((4,))
    gaussian = embedding(noise="normalized")(inputs)
    logits = poe.layers.OrderedBiasDense(4, num_samples=4, initial_gap=0.2)(gaussian)
    model = keras.Model(inputs, {"logits": logits, "order": gaussian, "vib": gaussian})
    model.compile(
        keras.optimizers.SGD(0.1),
        loss={
            "logits": poe.losses.OrdinalCrossentropy(FIVE),
            "order": poe.losses.OrdinalDistributionLoss(),
            "vib": poe.losses.VIBLoss(),
        },
        loss_weights={"logits": 1.0, "order": 0.1, "vib": 0.01},
        metrics={"logits": [poe.metrics.MeanAbsoluteError(FIVE, link="logit")]},
        **compile_options,
    )
    return model


def for_functional(labels):
    return dict.fromkeys(("logits", "order", "vib"), labels)


class Batches(keras.utils.PyDataset):
    def __init__(self, *batches):
        super().__init__()
        self.batches = batches

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index]
