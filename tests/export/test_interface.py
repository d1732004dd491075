"""Names, types and metadata of the exported files."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_poe as poe
from tests.export.support import assert_matches, predict, rows, table_model

AGE = {"age": poe.Scale.range(0, 9)}


def export_both(model, folder, examples, named):
    """Checks both formats on `named` inputs, and returns the metadata."""
    poe.export.saved_model(model, folder / "saved", examples, verbose=False)
    poe.export.tflite(model, folder / "model.tflite", examples, verbose=False)
    expected, runner = predict(model, examples), poe.export.load_tflite(folder / "model.tflite")
    assert_matches(runner(named), expected, model)
    loaded = tf.saved_model.load(folder / "saved")
    served = loaded.signatures["serving_default"](**named)
    assert_matches({key: value.numpy() for key, value in served.items()}, expected, model)
    stored = json.loads((folder / "saved" / "assets.extra" / "metadata.json").read_text())
    assert stored == runner.metadata
    assert set(stored["inputs"]) == set(named)
    return stored


def image_model(**options):
    layers = [keras.Input((6, 8, 1)), keras.layers.Rescaling(1 / 255), keras.layers.Conv2D(4, 3)]
    return poe.OrdinalRegressor(keras.Sequential(layers), AGE, **options)


def test_a_bare_image_is_named_image_and_an_uncalibrated_model_has_no_bounds(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 6, 8, 1), dtype="uint8")
    stored = export_both(image_model(), tmp_path, images, {"image": images})
    assert stored["inputs"] == {"image": {"shape": [None, 6, 8, 1], "dtype": "uint8"}}
    assert stored["outputs"] == ["age", "age_std", "age_probabilities", "poe_score"]
    assert stored["targets"]["age"]["calibration"] is None
    runner = poe.export.load_tflite(tmp_path / "model.tflite")
    with pytest.raises(ValueError, match="raw uint8 pixels"):
        runner(images / 255)
    with pytest.raises(ValueError, match=r"shape \(None, 6, 8, 1\)"):
        runner(images[0])


def test_any_text_can_name_a_target(tmp_path):
    model = table_model(dict.fromkeys(["Leaf area / cm²", "a:0", "A:0"], poe.Scale.range(0, 3)))
    stored = export_both(model, tmp_path, rows(3), {"inputs": rows(3)})
    assert "Leaf area / cm²_std" in stored["outputs"]
    with tf.compat.v1.Session(graph=tf.Graph()) as session:  # As TensorFlow Serving loads it.
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path / "saved"))
        signature = graph.signature_def["serving_default"]
        fetches = {key: output.name for key, output in signature.outputs.items()}
        served = session.run(fetches, {signature.inputs["inputs"].name: rows(3)})
    assert_matches(served, predict(model, rows(3)), model)


def test_only_a_saved_model_renames_inputs_that_are_not_identifiers(tmp_path):
    names = {"Left Eye": "Left_Eye", "2nd-view": "input_2nd_view", "class": "class_"}
    inputs = {name: keras.Input((4,)) for name in names}
    backbone = keras.Model(inputs, keras.layers.Concatenate()(list(inputs.values())))
    model = poe.OrdinalRegressor(backbone, AGE)
    examples = {name: rows(3, seed) for seed, name in enumerate(names)}
    poe.export.tflite(model, tmp_path / "model.tflite", examples)
    assert set(poe.export.load_tflite(tmp_path / "model.tflite").metadata["inputs"]) == set(names)
    poe.export.saved_model(model, tmp_path / "saved", examples)
    loaded = tf.saved_model.load(tmp_path / "saved")
    served = loaded.signatures["serving_default"](**{names[k]: v for k, v in examples.items()})
    assert_matches({k: v.numpy() for k, v in served.items()}, predict(model, examples), model)


def test_float_images_and_grouped_convolutions(tmp_path):
    """Keras compiles grouped convolutions with XLA, and pretrained backbones have them."""
    layers = [keras.Input((6, 8, 3)), keras.layers.Conv2D(6, 3, groups=3)]
    images = np.random.default_rng(0).random((3, 6, 8, 3), dtype="float32")
    model = poe.OrdinalRegressor(keras.Sequential(layers), AGE)
    stored = export_both(model, tmp_path, images, {"image": images})
    assert stored["inputs"]["image"]["dtype"] == "float32"


def test_a_subclassed_backbone(tmp_path):
    class Backbone(keras.Model):
        def call(self, inputs):
            return inputs["a"] - 2 * inputs["b"]

    model, examples = poe.OrdinalRegressor(Backbone(), AGE), {"b": rows(3), "a": rows(3, seed=1)}
    with pytest.raises(ValueError, match="no weights yet"):
        poe.export.tflite(model, tmp_path / "model.tflite", examples)
    model(examples)
    export_both(model, tmp_path, examples, examples)


def test_a_list_of_inputs_takes_the_backbones_names(tmp_path):
    inputs = [keras.Input((4,), name="wide"), keras.Input((4,), name="close")]
    model = poe.OrdinalRegressor(keras.Model(inputs, keras.layers.Subtract()(inputs)), AGE)
    wide, close = rows(3), rows(3, seed=1)
    export_both(model, tmp_path, [wide, close], {"wide": wide, "close": close})


def test_mixed_precision_exports_in_float32_and_stays_mixed(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        mixed = table_model(AGE, embedding=poe.layers.GaussianEmbedding(4))
    finally:
        keras.config.set_dtype_policy("float32")
    plain = table_model(AGE, embedding=poe.layers.GaussianEmbedding(4))
    plain.set_weights(mixed.get_weights())
    poe.export.saved_model(mixed, tmp_path / "saved", rows(5))
    poe.export.tflite(mixed, tmp_path / "model.tflite", rows(5))
    got = poe.export.load_tflite(tmp_path / "model.tflite")(rows(5))
    assert_matches(got, predict(plain, rows(5)), plain)
    assert mixed.backbone(rows(1)).dtype == tf.bfloat16


def test_a_model_built_under_a_strategy(tmp_path):
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = table_model(AGE)
        poe.export.saved_model(model, tmp_path / "inside", rows(3))
        poe.export.tflite(model, tmp_path / "inside.tflite", rows(3))
    export_both(model, tmp_path, rows(3), {"inputs": rows(3)})


@pytest.fixture(scope="module")
def described(tmp_path_factory):
    notes = {"units": {"age": "years"}, "conventions": {"age": "at the last birthday"}}
    model = table_model(AGE, metadata={**notes, "data": "é", "inputs": "mine"})
    model.calibrate(rows(30), np.arange(30) % 10, coverage=0.8, tolerable_error=5)
    path = tmp_path_factory.mktemp("described") / "model.tflite"
    poe.export.tflite(model, path, rows(30))
    return model, path


def test_metadata_needs_only_the_standard_library(described):
    model, path = described
    stored = json.loads(zipfile.ZipFile(path).read("metadata.json"))
    age = stored["targets"]["age"]
    assert (stored["format_version"], stored["data"], stored["model_inputs"]) == (2, "é", "mine")
    assert (age["unit"], age["convention"]) == ("years", "at the last birthday")
    assert age["levels"] == list(range(10))
    assert age["calibration"]["coverage"] == 0.8
    assert age["calibration"]["max_std"] == model.calibration["age"].max_std
    # The way that docs/deployment.md gives for phones.
    content = path.read_bytes()
    start, end = content.rindex(b"PK\3\4") + 43, content.rindex(b"PK\1\2")
    assert json.loads(content[start:end]) == stored


@settings(derandomize=True, deadline=None, max_examples=10)
@given(count=st.integers(1, 70), batch_size=st.integers(1, 40))
def test_the_runner_takes_any_number_of_inputs(described, count, batch_size):
    model, path = described
    inputs = rows(count, seed=count)
    assert_matches(poe.export.load_tflite(path)(inputs, batch_size), predict(model, inputs), model)


def test_a_cut_file_is_refused(described, tmp_path):
    (tmp_path / "cut.tflite").write_bytes(described[1].read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        poe.export.load_tflite(tmp_path / "cut.tflite")


@pytest.mark.parametrize(
    "examples, message",
    [
        (rows(0), "at least one example"),
        (rows(2) * np.nan, "not finite"),
        (rows(2)[:, :3], "shape"),
        ({"a": rows(2), "b": rows(2)}, "lacks"),
        (None, "array of numbers"),
    ],
)
def test_bad_examples_are_refused(tmp_path, examples, message):
    with pytest.raises(ValueError, match=message):
        poe.export.tflite(table_model(AGE), tmp_path / "model.tflite", examples)
    assert not list(tmp_path.iterdir())


def test_only_the_report_is_printed(tmp_path, capfd):
    model = table_model(AGE)
    capfd.readouterr()
    report = poe.export.tflite(model, tmp_path / "model.tflite", rows(4), "int8")
    poe.export.saved_model(model, tmp_path / "saved", rows(4), verbose=False)
    assert tuple(capfd.readouterr()) == (f"{report}\n", "")
    assert report.size_bytes == (tmp_path / "model.tflite").stat().st_size
