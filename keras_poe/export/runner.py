"""Running a TFLite export with LiteRT."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.export import inputs as named
from keras_poe.export import metadata
from keras_poe.export.flatbuffer import SIGNATURE
from keras_poe.export.quiet import quiet
from keras_poe.export.report import ExportError, median_ms
from keras_poe.tensors import check_count


class TFLiteRunner:
    """A loaded TFLite export. Call it on any number of inputs to get what `predict` gives.

    Attributes:
        metadata: The description inside the file.
        interpreter: The LiteRT interpreter.
    """

    def __init__(self, content: bytes, description: dict[str, Any], num_threads: int = 1) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.metadata = description
        try:
            with quiet():
                self.interpreter = Interpreter(model_content=content, num_threads=num_threads)
                self.interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise ExportError(f"LiteRT cannot load the TFLite model: {error}") from error

    def __call__(self, inputs: Any, batch_size: int = named.BATCH_SIZE) -> dict[str, np.ndarray]:
        check_count(batch_size=batch_size)
        arrays = named.conform(inputs, self.metadata["inputs"], "inputs")
        signature = self.interpreter.get_signature_runner(SIGNATURE)
        try:
            results = [signature(**batch) for batch in named.batches(arrays, batch_size)]
        except RuntimeError as error:
            raise ExportError(f"LiteRT cannot run the TFLite model: {error}") from error
        return {
            key: as_text(np.concatenate([result[key] for result in results]))
            for key in self.metadata["outputs"]
        }

    def latency_ms(self, inputs: Any, seconds: float = 0.1) -> float:
        """The interpreter's median time on the first of `inputs`, without Python's copying."""
        arrays = named.conform(inputs, self.metadata["inputs"], "inputs")
        self(next(named.batches(arrays, 1)))  # Leaves that example in the input tensors.
        return median_ms(self.interpreter.invoke, seconds)


def load_tflite(path: str | os.PathLike[str], num_threads: int = 1) -> TFLiteRunner:
    """Loads a file that `keras_poe.export.tflite` wrote."""
    content = Path(path).read_bytes()
    try:
        description = json.loads(zipfile.ZipFile(io.BytesIO(content)).read(metadata.FILE_NAME))
        version = description["format_version"]
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not a keras_poe TFLite export.") from error
    if version > metadata.FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release of keras_poe reads up to "
            f"{metadata.FORMAT_VERSION}. Upgrade keras_poe."
        )
    return TFLiteRunner(content, description, num_threads)


def as_text(array: np.ndarray) -> np.ndarray:
    """Names as `str`, where both runtimes give UTF-8 bytes. Numbers are unchanged."""
    return np.char.decode(array.astype("S"), "utf-8") if array.dtype.kind in "OS" else array
