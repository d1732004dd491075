"""Evening out channels before int8."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import keras_poe as poe
from keras_poe.export import ExportError, conversion
from keras_poe.export.equalizing import equalized
from keras_poe.export.graph import Serving
from keras_poe.export.inputs import Inputs

IMAGES = np.random.default_rng(0).normal(size=(16, 6, 6, 3)).astype("float32")
LOPSIDED = np.array([300, 1, 1, 1], "float32")


def lopsided_norm(x):
    return layers.BatchNormalization(gamma_initializer=keras.initializers.Constant(LOPSIDED))(x)


def reader(x, kind=layers.Conv2D):
    """It takes as much from each channel of a `lopsided_norm`."""
    layer = kind(4, 1)
    result = layer(x)
    layer.kernel.assign(layer.kernel / LOPSIDED[:, None])
    return result


def model_of(network):
    keras.utils.set_random_seed(0)
    image = keras.Input(IMAGES.shape[1:])
    backbone = keras.Model(image, network(layers.Conv2D(4, 1)(image)))
    model = poe.OrdinalRegressor(backbone, {"y": poe.Scale.range(0, 5)}, embedding=None)
    model(IMAGES[:1])
    return model


def changes(model):
    """The factor of each batch norm's `gamma`, and the features before and after."""
    inputs = Inputs.of(model.backbone, IMAGES)
    serving, arrays = Serving(model, inputs, {}, None), inputs.arrays(IMAGES, "examples")
    weights = equalized(serving, arrays)
    with serving.scope(weights):
        after = serving.features(arrays)
    factors = [value / weight.numpy() for weight, value in weights if weight.name == "gamma"]
    return factors, model.backbone(IMAGES), after


def residual(x):
    x = lopsided_norm(x)
    branch = layers.DepthwiseConv2D(3)(layers.ZeroPadding2D()(layers.ReLU()(x)))
    return reader(layers.Add()([x, layers.BatchNormalization()(branch)]))


def nested(x):
    inner = keras.Input(x.shape[1:])
    return reader(keras.Model(inner, layers.Activation("relu")(lopsided_norm(inner)))(x))


def test_int8_keeps_narrow_channels_beside_a_wide_one(tmp_path, monkeypatch):
    model = model_of(lambda x: reader(layers.ReLU()(lopsided_norm(x))))
    model.head_layer("y").kernel.assign(10 * np.random.default_rng(1).normal(size=(4, 6)))
    before = model.get_weights()
    report = poe.export.tflite(model, tmp_path / "m.tflite", IMAGES, "int8")
    assert report.mean_difference < 0.02
    np.testing.assert_equal(model.get_weights(), before)
    monkeypatch.setattr(conversion, "equalized", lambda serving, _: serving.weights())
    with pytest.raises(ExportError, match="moves by"):
        poe.export.tflite(model, tmp_path / "m.tflite", IMAGES, "int8")


@pytest.mark.parametrize("network", [residual, nested])
def test_a_scale_passes_through_sums_and_inner_models(network):
    factors, before, after = changes(model_of(network))
    for factor in factors:  # The square root of the floor, 1/100.
        np.testing.assert_allclose(factor, [1, 10, 10, 10], rtol=0.3)
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_a_layer_that_does_more_than_its_class_says_is_left_alone():
    class Squaring(layers.Conv2D):
        def call(self, x):
            return super().call(x * x / LOPSIDED)

    (factor,), *_ = changes(model_of(lambda x: reader(lopsided_norm(x), Squaring)))
    assert (factor == 1).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(range(6)), min_size=1, max_size=4))
def test_whatever_follows_spares_the_features_and_the_first_gain(steps):
    def network(x):
        x = lopsided_norm(reader(lopsided_norm(x)))
        for step in steps:
            x = [
                layers.ReLU(6.0),
                layers.ReLU(negative_slope=0.1),
                layers.Conv2D(4, 1, groups=2),
                layers.MaxPooling2D(2, 1, "same"),
                lambda x: layers.Add()([x, reader(x)]),
                reader,
            ][step](x)
        return x

    factors, before, after = changes(model_of(network))
    assert factors[0].max() > 5
    np.testing.assert_allclose(after, before, atol=1e-5 * np.abs(before).max())
