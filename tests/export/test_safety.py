"""A wrong or interrupted export leaves the previous one as it was."""

import dataclasses
import os

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_poe as poe
from keras_poe import files
from keras_poe.calibration import Calibration
from keras_poe.export import ExportError, check, formats
from keras_poe.export.graph import Serving
from tests.export.support import predict, rows, table_model


@pytest.fixture(scope="module")
def model():
    model = table_model({"age": poe.Scale.range(0, 30)})
    model.decoder("age").set_calibration(Calibration(0.9, 1.0, 0.2))
    return model


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("export", [poe.export.saved_model, poe.export.tflite])
def test_a_wrong_file_replaces_nothing_and_a_right_one_does(model, tmp_path, monkeypatch, export):
    export(table_model({"old": poe.Scale([0, 1])}), tmp_path / "export", rows(2))
    before, features = contents(tmp_path), Serving.features
    with monkeypatch.context() as patch, pytest.raises(ExportError, match="disagrees"):
        patch.setattr(Serving, "features", lambda *args: 1.01 * features(*args))
        export(model, tmp_path / "export", rows(8))
    assert contents(tmp_path) == before
    export(model, tmp_path / "export", rows(8))
    assert contents(tmp_path) != before
    assert os.listdir(tmp_path) == ["export"]


@pytest.mark.parametrize("key", ["age", "age_lower", "age_upper"])
def test_one_level_off_in_one_example_fails(model, key):
    def run(batch):
        result = predict(model, batch["inputs"])
        return result | {key: result[key] + (np.arange(len(result[key])) == 3)}

    serving, examples = formats._prepare(model, rows(8))
    with pytest.raises(ExportError, match=f"`{key}` differs .* example 3"):
        check.compare(serving, run, examples)


def test_a_flip_on_an_edge_passes():
    model = table_model({"age": poe.Scale([10, 20])}, embedding=None)
    head = model.head_layer("age")
    head.kernel.assign(np.zeros(head.kernel.shape))
    head.bias.assign([1e-6])
    above = predict(model, rows(4))
    head.bias.assign([-1e-6])
    assert above["age"][0] != predict(model, rows(4))["age"][0]
    serving, examples = formats._prepare(model, rows(4))
    found = check.compare(
        serving,
        lambda x: {key: value[: len(x["inputs"])] for key, value in above.items()},
        examples,
    )
    assert dataclasses.astuple(found) == pytest.approx((0, 0, 4, 4), abs=1e-5)


def test_a_diverged_model_is_not_exported(tmp_path):
    model = table_model({"age": poe.Scale.range(0, 3)})
    model.head_layer("age").bias.assign([np.nan] * 3)
    with pytest.raises(ExportError, match="not finite"):
        poe.export.tflite(model, tmp_path / "model.tflite", rows(2))


def test_an_operation_that_tflite_lacks_is_named(tmp_path):
    layers = [keras.Input((4,)), keras.layers.Lambda(lambda x: tf.math.bessel_i0e(x))]
    model = poe.OrdinalRegressor(keras.Sequential(layers), {"age": poe.Scale([0, 1])})
    with pytest.raises(ExportError, match=r"built-in.*BesselI0e"):
        poe.export.tflite(model, tmp_path / "model.tflite", rows(2))


@pytest.mark.parametrize("names", [["notes.txt"], ["saved_model.pb", "notes.txt"], ["assets"]])
def test_other_files_are_never_replaced(model, tmp_path, names):
    for name in names:
        (tmp_path / name).write_text("mine")
    for export, path in [
        (poe.export.saved_model, tmp_path),
        (poe.export.saved_model, tmp_path / names[0]),
        (poe.export.tflite, tmp_path),
    ]:
        with pytest.raises(ExportError):
            export(model, path, rows(2))
    assert contents(tmp_path) == {tmp_path / name: b"mine" for name in names}


def write_folder(path, text):
    with files.replacing(path) as staged:
        staged.mkdir()
        (staged / "file").write_text(text)


def test_folders_are_replaced_where_they_cannot_be_swapped(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_exchange", lambda *_: False)
    write_folder(tmp_path / "saved", "old")
    write_folder(tmp_path / "saved", "new")
    assert contents(tmp_path) == {tmp_path / "saved" / "file": b"new"}


def test_what_a_kill_leaves_is_restored_or_cleared(tmp_path):
    write_folder(tmp_path / ".previous-saved", "old")
    write_folder(tmp_path / ".partial-saved-x", "half")
    os.utime(tmp_path / ".partial-saved-x", (0, 0))
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "saved"):
        raise KeyboardInterrupt
    assert contents(tmp_path) == {tmp_path / "saved" / "file": b"old"}
