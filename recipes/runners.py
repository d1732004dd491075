"""The two ways in which `predict` runs a finished run's model."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from recipes import console
from recipes.run_folder import RunFolder

# Up to here, importing TensorFlow takes longer than even a GPU could win back.
_MAX_LITE_IMAGES = 2_000


@dataclasses.dataclass(frozen=True)
class Runner:
    """`run` takes a batch of the inputs in `shapes`, and gives the outputs in `keys`."""

    targets: Sequence[str]
    keys: Sequence[str]
    shapes: Mapping[str, Sequence[int]]
    run: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]


def load(folder: RunFolder, count: int) -> Runner:
    """The checked float32 export for a small job, if it is up to date; otherwise Keras."""
    export = folder.current_export() if count <= _MAX_LITE_IMAGES else None
    return _keras(folder) if export is None else _lite(folder, export)


def _keras(folder: RunFolder) -> Runner:
    console.load_tensorflow()
    model = folder.load_model()
    shapes = {name: x.shape[1:] for name, x in model.backbone.input.items()}
    return Runner(
        model.targets,
        model.prediction_keys,
        shapes,
        lambda inputs: model.to_predictions(model.run_batch(inputs)),
    )


def _lite(folder: RunFolder, export: dict[str, Any]) -> Runner:
    # `keras_poe.export.load_tflite` would import TensorFlow.
    from ai_edge_litert.interpreter import Interpreter

    with console.native_silence():
        interpreter = Interpreter(str(folder / "model.tflite"), num_threads=os.cpu_count())
        interpreter.allocate_tensors()
        signature = interpreter.get_signature_runner()

    def run(inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {
            key: np.char.decode(x.astype("S"), "utf-8") if x.dtype.kind in "OS" else x
            for key, x in signature(**inputs).items()
        }

    details = signature.get_input_details()
    shapes = {name: tuple(detail["shape"][1:].tolist()) for name, detail in details.items()}
    return Runner(export["targets"], list(signature.get_output_details()), shapes, run)
