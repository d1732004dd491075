"""float16 and int8 files, on simulated data with a known answer."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe.export import ExportError
from tests.export.support import predict, rows, table_model

SCALE = poe.Scale.bins(-3, 3, 200)


def simulate(count, seed, noise=0.02):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2.5, 2.5, (count, 64)).astype("float32")
    return x, x[:, 0] + rng.logistic(0, noise, count)


@pytest.fixture(scope="module")
def model():
    """Thresholds on the first input, which is the best model there is."""
    identity = keras.layers.Dense(64, kernel_initializer="identity")
    backbone = keras.Sequential([keras.Input((64,)), identity])
    model = poe.OrdinalRegressor(backbone, {"y": SCALE}, "coral", embedding=None)
    head = model.head_layer("y")
    head.stored_kernel.assign(50 * np.eye(64, 1))
    head.set_bias(-50 * SCALE.thresholds)
    model.calibrate(*simulate(1000, 0))
    return model


def coverage(result, labels):
    return np.mean((result["y_lower"] <= labels) & (labels <= result["y_upper"]))


def tensor_types(runner):
    return {tensor["dtype"] for tensor in runner.interpreter.get_tensor_details()}


def test_float16_is_close_and_keeps_the_calibration(model, tmp_path):
    x, labels = simulate(1000, 1)
    report = poe.export.tflite(model, tmp_path / "m.tflite", x[:8], "float16")
    runner = poe.export.load_tflite(report.path)
    assert np.float16 in tensor_types(runner)
    assert report.calibration == model.calibration
    np.testing.assert_allclose(runner(x)["y"], predict(model, x)["y"], atol=6e-3)
    assert coverage(runner(x), labels) == pytest.approx(0.9, abs=0.03)


def test_int8_keeps_coverage_even_where_it_costs_accuracy(model, tmp_path):
    before, (x, labels) = model.calibration, simulate(4000, 2)
    held_out = tf.data.Dataset.from_tensor_slices(simulate(1000, 3)).batch(300)
    # Ranges ten times too wide make the steps coarser than the labels' noise.
    report = poe.export.tflite(model, tmp_path / "m.tflite", x[:8], "int8", 10 * x[:50], held_out)
    runner = poe.export.load_tflite(report.path)
    result, original = runner(x), predict(model, x)
    assert np.int8 in tensor_types(runner)
    assert 0.87 < coverage(result, labels) < 0.94
    shift = result["y"] - original["y"]
    assert coverage(original, labels - shift) < 0.8  # What the old intervals would have covered.
    assert model.calibration == before != report.calibration
    stored = runner.metadata["targets"]["y"]["calibration"]
    assert stored["price"] == report.calibration["y"].price


def test_labels_beyond_the_scale_count_as_misses(model, tmp_path):
    x, labels = simulate(600, 4)
    labels[::5] = 50
    batches = [(x[:300], {"y": labels[:300]}), (x[300:], {"y": labels[300:]})]
    with pytest.warns(UserWarning, match="120 of 600 calibration labels lie beyond"):
        report = poe.export.tflite(model, tmp_path / "m.tflite", x[:8], "int8", x[:50], batches)
    result = poe.export.load_tflite(report.path)(x)
    assert report.calibration["y"].coverage == 0.79  # 480 / 601
    assert np.mean((result["y_lower"] <= labels) & (labels <= result["y_upper"])) >= 0.79
    assert np.abs(result["y"] - x[:, 0]).max() < 0.03


def test_names_and_the_abstention_rule_survive_int8(tmp_path):
    model = table_model({"grade": poe.Scale(["low", "mid", "high"])})
    data = rows(30), ["low", "mid", "high"] * 10
    model.calibrate(*data, tolerable_error=1.5)
    report = poe.export.tflite(model, tmp_path / "m.tflite", rows(30), "int8", None, data)
    result = poe.export.load_tflite(report.path)(rows(30))
    assert list(result) == model.prediction_keys
    assert set(result["grade_lower"]) <= {"low", "mid", "high"}
    assert report.calibration["grade"].tolerable_error == 1.5


def test_int8_leaves_in_float_what_xnnpack_lacks(tmp_path):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(4, 3, activation="hard_swish"), keras.layers.AveragePooling2D(2)]
    backbone = keras.Sequential([keras.Input((8, 8, 3)), *layers, keras.layers.Conv2D(4, 3)])
    images = np.random.default_rng(0).normal(size=(8, 8, 8, 3))
    model = poe.OrdinalRegressor(backbone, {"y": poe.Scale.range(0, 5)})
    report = poe.export.tflite(model, tmp_path / "m.tflite", images, "int8")
    operations = poe.export.load_tflite(report.path).interpreter._get_ops_details()
    types = {operation["op_name"]: operation["result_types"] for operation in operations}
    assert types["CONV_2D"] == [np.int8]
    assert types["HARD_SWISH"] == types["AVERAGE_POOL_2D"] == [np.float32]
    assert report.mean_difference < 2e-3


def test_int8_that_ruins_the_model_is_refused(model, tmp_path):
    data = simulate(20, 5)
    with pytest.raises(ExportError, match="in int8, `y` moves by"):
        poe.export.tflite(model, tmp_path / "m.tflite", data[0], "int8", data[0] / 100, data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "quantize, data, message",
    [
        ("int4", None, "`quantize` must be one of"),
        ("int8", None, "calibration_data"),
        ("int8", iter([]), "no examples"),
        ("int8", (simulate(20, 0)[0], np.full(20, np.nan)), "finite label"),
        ("int8", simulate(5, 0), "at least 9"),
    ],
)
def test_bad_arguments_are_refused(model, tmp_path, quantize, data, message):
    with pytest.raises(ValueError, match=message):
        poe.export.tflite(model, tmp_path / "m.tflite", simulate(4, 0)[0], quantize, None, data)
