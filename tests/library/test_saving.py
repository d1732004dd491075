"""Configs, and `.keras` files of every kind of backbone in a fresh process."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest

import keras_poe as poe
from keras_poe import heads
from tests.library import support
from tests.library.support import FIVE, GRADES, close, labels_on, normal

X = normal(12, 4)
Y = labels_on(FIVE, 12)
LOAD = """
import pathlib, sys
import keras_poe
assert not {"keras_cv", "keras_hub", "tensorflow_datasets"} & set(sys.modules)
import keras, numpy as np
for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    model = keras.saving.load_model(path)
    assert model.compiled and int(model.optimizer.iterations) == (path.stem != "every_method")
    np.savez(path.with_suffix(".npz"), **model(np.load(path.with_name("x.npy"))))
"""


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(3)

    def call(self, inputs):
        return self.dense(keras.ops.concatenate(keras.tree.flatten(inputs), axis=1))


def two_inputs(pack):
    eye, pose = keras.Input((4,), name="eye"), keras.Input((2,), name="pose")
    network = keras.Model(pack(eye, pose), keras.layers.Concatenate()([eye, pose]))
    return network, pack(X, X[:, :2])


BACKBONES = {
    "dict": lambda: two_inputs(lambda eye, pose: {"pose": pose, "eye": eye}),
    "list": lambda: two_inputs(lambda eye, pose: [eye, pose]),
    "feature map": lambda: (
        keras.Sequential([keras.Input((None, None, 1)), keras.layers.Conv2D(3, 1)]),
        X.reshape(12, 2, 2, 1),
    ),
    "unbuilt": lambda: (keras.Sequential([keras.layers.Dense(3)]), X),
    "subclassed": lambda: (Subclassed(), {"eye": X, "pose": X[:, :2]}),
    "subclassed list": lambda: (Subclassed(), [X, X[:, :2]]),
}


@pytest.mark.parametrize("kind", BACKBONES)
def test_any_backbone_trains_calibrates_and_loads(kind, tmp_path):
    network, x = BACKBONES[kind]()
    model = support.regressor({"y": FIVE}, network)
    model.compile(run_eagerly=kind != "unbuilt")
    model.fit(x, Y, verbose=0)
    model.calibrate(x, Y)
    model.summary(print_fn=lambda text: None)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for name, value in model(x).items():
        close(loaded(x)[name], value)


def test_models_load_in_a_fresh_process(tmp_path):
    chosen = {name: support.head(name) for name in heads.METHODS}
    every = support.regressor(dict.fromkeys(chosen, poe.Scale([0, 1])), head=chosen)
    every.compile()
    soft = support.head(soft_labels=poe.SoftLabels("gaussian", 0.5), class_weights=np.ones(3))
    named = support.regressor({"grade": GRADES}, head=soft, metadata={"units": {"grade": "-"}})
    loss = poe.losses.OrdinalCrossentropy(GRADES)
    named.compile(loss=loss, metrics=[poe.metrics.Accuracy(GRADES)], run_eagerly=True)
    named.train_on_batch(X, Y % 3)
    named.calibrate(X, Y % 3, tolerable_error=2.0)
    parts = support.functional(run_eagerly=True)
    parts.train_on_batch(X, support.for_functional(Y))
    models = {"every_method": every, "named": named, "parts": parts}
    for name, model in models.items():
        model.save(tmp_path / f"{name}.keras")
    np.save(tmp_path / "x.npy", X)
    done = subprocess.run([sys.executable, "-c", LOAD, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for name, model in models.items():
        loaded = np.load(tmp_path / f"{name}.npz")
        for key, value in model(X).items():
            close(loaded[key], value)


def test_a_clone_has_the_same_config_and_its_own_weights():
    model = support.regressor({"z": GRADES, "a": FIVE}, metadata={"units": {"a": "years"}})
    model.backbone.trainable = False
    for clone in (model.from_config(model.get_config()), keras.models.clone_model(model)):
        assert clone.targets == ["z", "a"] and clone.metadata == model.metadata
        assert clone.backbone is not model.backbone and not clone.backbone.trainable
        clone.set_weights(model.get_weights())
        close(clone(X)["a_std"], model(X)["a_std"])


def test_a_later_format_is_refused():
    config = support.regressor({"y": FIVE}).get_config()
    with pytest.raises(ValueError, match="Upgrade keras_poe"):
        poe.OrdinalRegressor.from_config({**config, "format_version": 99})


OPTIONS = {
    "GaussianDense": {"units": 3, "link": "probit", "sampling": "joint", "dropout": 0.1, "seed": 3},
    "GaussianEmbedding": {"units": 3, "noise": "normalized", "initial_std": 0.3},
    "OrderedBiasDense": {"units": 3, "max_gap": None, "planes": "shared", "initial_gap": 0.1},
    "OrdinalDecoder": {"scale": FIVE, "link": "softmax", "decoding": "mode"},
    "OrdinalDistributionLoss": {"distance": "wasserstein", "margin": 1.0, "mining": "all"},
    "ClassDistanceLoss": {"scale": FIVE, "power": 3.0, "class_weights": [1.0] * 5},
    "MeanVarianceLoss": {"scale": FIVE, "mean_weight": 1.0, "variance_weight": 2.0},
    "OrdinalCrossentropy": {"scale": FIVE, "soft_labels": poe.SoftLabels("sord", 2.0, 0.5)},
    "CumulativeScore": {"scale": FIVE, "tolerance": 1.0, "link": "logit"},
    "AngularError": {"targets": ("pitch", "yaw"), "radians": True},
    "EuclideanError": {},
    "VIBLoss": {},
}
PARTS = {n: getattr(m, n) for m in (poe.layers, poe.losses, poe.metrics) for n in m.__all__}


@pytest.mark.parametrize("name", PARTS)
def test_every_part_survives_its_config(name):
    options = OPTIONS.get(name, {"scale": GRADES})
    config = keras.saving.serialize_keras_object(PARTS[name](name="part", **options))
    copy = keras.saving.deserialize_keras_object(json.loads(json.dumps(config)))
    assert type(copy) is PARTS[name] and copy.name == "part"
    assert {option: getattr(copy, option) for option in options} == options
