"""Both formats against `predict`, for every head, in a process that has no keras_poe."""

import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from ai_edge_litert.compiled_model import CompiledModel

import keras_poe as poe
from keras_poe.calibration import Calibration
from keras_poe.heads import METHODS
from keras_poe.runtime.runner import SIGNATURE, for_users, read_metadata
from tests.export.support import assert_matches

SCALES = [
    poe.Scale.bins(-90, 90, 12),
    poe.Scale(["none", "légère", "very severe"]),
    poe.Scale.range(0, 20),
    poe.Scale([1, 2, 5, 1000]),
    poe.Scale([0, 1]),
]
# Methods that differ only in their losses export the same graph, so one stands for them all.
GRAPHS = {(method.link, repr(method.ordered)): name for name, method in METHODS.items()}
DECODINGS = {"ordered": "count", "ordered_bias_only": "mean", "ordered_combined": "mode"}
# Without an embedding the links skip a step, and only the unimodal ones take another path.
HEADS = {"default": GRAPHS.values(), None: ["regression", "ordered", "binomial", "hybrid"]}


def make_model(embedding, shift):
    keras.utils.set_random_seed(shift)
    heads = {x: poe.Head(x, decoding=DECODINGS.get(x, "median")) for x in HEADS[embedding]}
    scales = {name: SCALES[(index + shift) % len(SCALES)] for index, name in enumerate(heads)}
    backbone = poe.architectures.tiny({"image": (12, 20, 3), "head_pose": (2,)})
    model = poe.OrdinalRegressor(backbone, scales, heads, embedding)
    rng = np.random.default_rng(shift)
    for layer in model.head_layers:
        for weight in layer.weights:
            weight.assign_add(rng.normal(size=weight.shape))
    for index, decoder in enumerate(model.decoders):
        rule = (1.0, 0.2 * (decoder.scale.high - decoder.scale.low), 0.5) if index % 2 else ()
        decoder.set_calibration(Calibration(0.9, 1.3, 0.2, *rule))
    return model


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    rng = np.random.default_rng(0)
    inputs = {
        "image": rng.integers(0, 256, (7, 12, 20, 3), dtype="uint8"),
        "head_pose": rng.normal(0, 30, (7, 2)).astype("float32"),
    }
    cases = {}
    for shift, embedding in enumerate(["default", None]):
        model, folder = make_model(embedding, shift), tmp_path_factory.mktemp("export")
        poe.export.saved_model(model, folder / "saved_model", inputs)
        poe.export.tflite(model, folder / "model.tflite", inputs)
        np.savez(folder / "inputs.npz", **inputs)
        cases[embedding] = model, folder, model.predict(inputs, verbose=0)
    script = Path(__file__).with_name("run_without_keras_poe.py")
    subprocess.run([sys.executable, script, *(case[1] for case in cases.values())], check=True)
    return cases


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("kind", ["saved_model", "tflite"])
@pytest.mark.parametrize("embedding", ["default", None])
def test_matches_predict(exported, embedding, kind, size):
    model, folder, expected = exported[embedding]
    got = dict(np.load(folder / f"{kind}_{size}.npz"))
    assert_matches(got, {key: value[:size] for key, value in expected.items()}, model)


def test_compiled_model_gives_named_grades_and_acceptance(exported):
    """LiteRT's newer interface takes only numbers, and makes its buffers for one example."""
    model, folder, expected = exported["default"]
    assert {array.dtype.kind for array in expected.values()} == set("Ubf")
    path, inputs = folder / "model.tflite", np.load(folder / "inputs.npz")
    compiled, described = CompiledModel.from_file(str(path)), read_metadata(path)
    given = {name: compiled.create_input_buffer_by_name(SIGNATURE, name) for name in inputs}
    taken = {name: compiled.create_output_buffer_by_name(SIGNATURE, name) for name in expected}
    for row in range(7):
        wanted = {name: array[row : row + 1] for name, array in expected.items()}
        for name, buffer in given.items():
            buffer.write(inputs[name][row])
        compiled.run_by_name(SIGNATURE, given, taken)
        got = {k: taken[k].read(x.size, np.float32).reshape(x.shape) for k, x in wanted.items()}
        assert_matches(for_users(got, described), wanted, model)


def test_nothing_of_training_is_in_the_files(exported):
    _, folder, _ = exported["default"]
    graph = (folder / "saved_model" / "saved_model.pb").read_bytes()
    assert not [word for word in (b"Random", b"seed_generator", b"optimizer") if word in graph]
    interpreter = poe.export.load_tflite(folder / "model.tflite").interpreter
    operations = {operation["op_name"] for operation in interpreter._get_ops_details()}
    assert "CONV_2D" in operations
    assert not [name for name in operations if name.startswith(("Flex", "RANDOM", "VAR_"))]
