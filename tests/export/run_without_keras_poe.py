"""Runs both exports in each folder given, at batch sizes 1 and 7, and saves their outputs."""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

for folder in map(Path, sys.argv[1:]):
    inputs = dict(np.load(folder / "inputs.npz"))
    loaded = tf.saved_model.load(folder / "saved_model")
    lite = Interpreter(str(folder / "model.tflite")).get_signature_runner()
    targets = json.loads(zipfile.ZipFile(folder / "model.tflite").read("metadata.json"))["targets"]
    for size in (1, 7):
        batch = {name: array[:size] for name, array in inputs.items()}
        results = {"saved_model": loaded.signatures["serving_default"](**batch)}
        results["tflite"] = result = lite(**batch)
        assert {array.dtype.name for array in result.values()} == {"float32"}
        for target, described in targets.items():
            for key in {target, f"{target}_lower", f"{target}_upper"} & set(result):
                if isinstance(described["levels"][0], str):
                    result[key] = np.array(described["levels"])[result[key].astype(int)]
            if f"{target}_accepted" in result:
                result[f"{target}_accepted"] = result[f"{target}_accepted"] > 0
        for kind, result in results.items():
            arrays = {key: np.asarray(value) for key, value in result.items()}
            for key, array in arrays.items():
                if array.dtype.kind in "OS":
                    arrays[key] = np.array([name.decode() for name in array])
            np.savez(folder / f"{kind}_{size}.npz", **arrays)

assert "keras_poe" not in sys.modules
