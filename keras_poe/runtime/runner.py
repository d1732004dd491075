"""Running a TFLite export with LiteRT."""

import json
import os
import statistics
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.errors import ExportError, UserError
from keras_poe.runtime import arrays as named
from keras_poe.runtime import outputs
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.runtime.quiet import quiet

SIGNATURE = "serving_default"
FORMAT_VERSION = 2
METADATA_FILE = "metadata.json"


class TFLiteRunner:
    """A loaded TFLite export. Call it on any number of inputs to get what `predict` gives.

    Attributes:
        metadata: The description inside the file.
        interpreter: The LiteRT interpreter.
    """

    def __init__(self, content: bytes, description: dict[str, Any], num_threads: int = 1) -> None:
        from ai_edge_litert.interpreter import Interpreter  # Keras users need not load it.

        self.metadata = description
        try:
            with quiet():
                self.interpreter = Interpreter(model_content=content, num_threads=num_threads)
                self.interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise ExportError(f"LiteRT cannot load the TFLite model: {error}") from error

    @property
    def preprocessing(self) -> Preprocessing:
        """The way from pictures to this model's input. With none stored, they are stretched."""
        if stored := self.metadata.get("preprocessing"):
            return Preprocessing.from_config(stored)
        shape = self.metadata["inputs"].get("image", {}).get("shape", ())
        if len(shape) != 4 or shape[-1] != 3:
            raise UserError("This model takes no RGB input named `image`. Call it on arrays.")
        return Preprocessing(tuple(shape[1:3]), legacy=self.metadata["format_version"] == 1)

    def __call__(self, inputs: Any, batch_size: int = named.BATCH_SIZE) -> named.Arrays:
        if not (isinstance(batch_size, int | np.integer) and batch_size > 0):
            raise ValueError(f"`batch_size` must be a positive integer. Received: {batch_size!r}")
        arrays = named.conform(inputs, self.metadata["inputs"], "inputs")
        signature = self.interpreter.get_signature_runner(SIGNATURE)
        results = (signature(**batch) for batch in named.batches(arrays, batch_size))
        try:
            return for_users(named.joined(results, self.metadata["outputs"]), self.metadata)
        except RuntimeError as error:
            raise ExportError(f"LiteRT cannot run the TFLite model: {error}") from error

    def latency_ms(self, inputs: Any, seconds: float = 0.1) -> float:
        """The interpreter's median time on the first of `inputs`, without Python's copying."""
        arrays = named.conform(inputs, self.metadata["inputs"], "inputs")
        self(next(named.batches(arrays, 1)))  # Leaves that example in the input tensors.
        return median_ms(self.interpreter.invoke, seconds)


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The description in the zip archive at the end of a TFLite export."""
    try:
        with zipfile.ZipFile(path) as archive:
            description = json.loads(archive.read(METADATA_FILE))
        later = description["format_version"] > FORMAT_VERSION
        if not (later or (description["inputs"] and description["targets"])):
            raise KeyError
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged, or is not a keras_poe TFLite export.") from error
    if later:
        raise UserError(
            f"{path} has format version {description['format_version']}, and this release of "
            f"keras_poe reads up to {FORMAT_VERSION}. Upgrade keras_poe."
        )
    return description


def load_tflite(path: str | os.PathLike[str], num_threads: int = 1) -> TFLiteRunner:
    """Loads a file that `keras_poe.export.tflite` wrote."""
    return TFLiteRunner(Path(path).read_bytes(), read_metadata(path), num_threads)


def for_users(result: named.Arrays, description: dict[str, Any]) -> named.Arrays:
    """A file's outputs as `predict` gives them: names, whole labels and booleans."""
    targets = description.get("targets", {})
    accepted = (outputs.key(target, "accepted") for target in targets)
    for key in {*accepted, *description.get("booleans", ())} & result.keys():
        result[key] = result[key].astype(bool)
    for target, described in targets.items():
        for field in outputs.LEVEL_FIELDS:
            if (values := result.get(key := outputs.key(target, field))) is None:
                continue
            if values.dtype.kind in "OS":  # A SavedModel, and format 1, give UTF-8 bytes.
                result[key] = np.char.decode(values.astype("S"), "utf-8")
            elif values.dtype == "float32":
                result[key] = outputs.as_labels(
                    values, described["levels"], described.get("origin")
                )
    return result


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """The median time of `run`, after a warm-up, over `seconds` and at least three calls."""
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < 3:
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)
