"""The two exports. Each is written aside, read back and checked, and only then put in place."""

import dataclasses
import json
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tensorflow as tf

from keras_poe import files
from keras_poe.errors import ExportError
from keras_poe.export import check, conversion, metadata
from keras_poe.export.graph import Serving
from keras_poe.export.inputs import Inputs
from keras_poe.export.report import ExportReport
from keras_poe.models import OrdinalRegressor, calibrating
from keras_poe.runtime import arrays as named
from keras_poe.runtime.quiet import quiet
from keras_poe.runtime.runner import (
    METADATA_FILE,
    SIGNATURE,
    for_users,
    load_tflite,
    median_ms,
    read_metadata,
)
from keras_poe.tensors import Tensor, check_choice

_SAVED_MODEL_ENTRIES = {
    *("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb"),
    *("variables", "assets", "assets.extra", "debug", ".DS_Store"),
}
# Checks run on the CPU, since a GPU's float32 products keep fewer digits than they allow for.
_CPU = "/CPU:0"


def saved_model(
    model: OrdinalRegressor, path: str | os.PathLike[str], examples: Any, verbose: bool = True
) -> ExportReport:
    """Writes a SavedModel whose `serving_default` signature gives what `predict` gives.

    Args:
        model: The model. It is left as it is.
        path: The folder. Only an empty one, or one with just a SavedModel in it, is replaced.
        examples: Real inputs, as an array or a dict of arrays. They set the names, shapes and
            types of the inputs, and the export is compared with the model on all of them.
        verbose: Whether to print the report.

    Raises:
        ExportError: The export disagrees with the model, or cannot be written. What was at
            `path` is untouched.
    """
    if tf.distribute.has_strategy():
        # In a strategy's scope the copied weights would be mirrored. Scopes belong to a thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(saved_model, model, path, examples, verbose).result()
    path = Path(path)
    _check_replaceable(path)
    serving, arrays = _prepare(model, examples)
    serving = dataclasses.replace(serving, inputs=serving.inputs.with_identifiers())
    arrays = dict(zip(serving.inputs.specs, arrays.values(), strict=True))
    description = metadata.describe(serving, "float32")
    with files.replacing(path, ExportError) as staged, tf.device(_CPU):
        with quiet():
            _save(serving, staged)
            (staged / "assets.extra").mkdir()
            (staged / "assets.extra" / METADATA_FILE).write_bytes(description)
            loaded = tf.saved_model.load(str(staged))
        signature = loaded.signatures[SIGNATURE]

        def run(batch: named.Arrays) -> named.Arrays:
            result = signature(**{name: tf.constant(array) for name, array in batch.items()})
            return for_users(named.joined([result]), json.loads(description))

        agreement = check.compare(serving, run, arrays)
        first = {name: tf.constant(array[:1]) for name, array in arrays.items()}
        latency = median_ms(lambda: signature(**first), seconds=0.05)
        _check_replaceable(path)
        report = _report(path, staged, serving, "float32", latency, agreement)
    return _shown(report, verbose)


def tflite(
    model: OrdinalRegressor,
    path: str | os.PathLike[str],
    examples: Any,
    quantize: str | None = None,
    representative: Any = None,
    calibration_data: Any = None,
    verbose: bool = True,
    *,
    coverage_by: Any = None,
    subjects: Any = None,
) -> ExportReport:
    """Writes a TFLite file of built-in operations, with the signature of `saved_model`.

    Args:
        model: The model. It is left as it is, and so is its calibration.
        path: The file. Only an earlier export is replaced.
        examples: As in `saved_model`.
        quantize: `"float16"` or `"int8"`, for the backbone. The rest stays in float32.
        representative: A few hundred training inputs, from which int8 takes its ranges. The
            default is `examples`.
        calibration_data: `(x, labels)` held out from training, or an iterable of such batches.
            A calibrated model is calibrated again on them once it is quantized. int8 needs
            them for that; float16 keeps the model's calibration without them. Labels may lie
            beyond the scale, and then count as misses.
        verbose: Whether to print the report.
        coverage_by: As in `calibrate`, for `calibration_data`. Needed only to give groups again.
        subjects: The same.

    Raises:
        ExportError: The model cannot be converted, or the file disagrees with it or cannot be
            written. What was at `path` is untouched.
    """
    check_choice("quantize", quantize, (None, "float16", "int8"))
    path, precision = Path(path), quantize or "float32"
    files.check_replaceable(path, "a TFLite export", read_metadata, ExportError)
    serving, arrays = _prepare(model, examples)
    if quantize == "int8" and serving.calibration and calibration_data is None:
        raise ValueError(
            "int8 changes the predictions, so the model's intervals would lose their coverage. "
            "Pass held-out inputs and labels as `calibration_data=(x, labels)`."
        )
    metadata.describe(serving, precision)  # Refuses bad metadata before the slow part.
    with files.replacing(path, ExportError) as staged, tf.device(_CPU):
        backbone = None
        if quantize is None:
            staged.write_bytes(conversion.whole(serving))
        else:
            given = arrays if representative is None else representative
            ranges = serving.inputs.arrays(given, "representative")
            backbone = conversion.QuantizedBackbone(serving, quantize, ranges)
            if serving.calibration and calibration_data is not None:
                serving = backbone.recalibrate(serving, calibration_data, coverage_by, subjects)
            staged.write_bytes(backbone.complete(serving))
        # A zip archive at the end is how TFLite files carry other files.
        with zipfile.ZipFile(staged, "a") as archive:
            entry = zipfile.ZipInfo(METADATA_FILE)
            archive.writestr(entry, metadata.describe(serving, precision))
        runner = load_tflite(staged)
        agreement = check.compare(serving, runner, arrays, precision, backbone)
        latency = runner.latency_ms(arrays)
        report = _report(path, staged, serving, precision, latency, agreement)
    return _shown(report, verbose)


def _prepare(model: OrdinalRegressor, examples: Any) -> tuple[Serving, named.Arrays]:
    if not isinstance(model, OrdinalRegressor):
        raise ValueError(f"`model` must be an `OrdinalRegressor`. Received: model={model!r}")
    if not model.built:
        raise ValueError("The model has no weights yet. Train or load it before exporting.")
    try:
        calibrating.check_weights(model, "export")
    except ValueError as error:
        raise ExportError(str(error)) from error
    inputs = Inputs.of(model.backbone, examples)
    serving = Serving(model, inputs, model.calibration, model.familiarity.known)
    return serving, inputs.arrays(examples, "examples")


def _save(serving: Serving, folder: Path) -> None:
    module, keys = tf.Module(), serving.model.prediction_keys
    copies = [(weight, tf.Variable(value, trainable=False)) for weight, value in serving.weights()]
    module.weights = [copy for _, copy in copies]

    def serve(**tensors: Tensor) -> dict[str, Tensor]:
        with serving.scope((weight, copy.read_value()) for weight, copy in copies):
            return serving.predictions(tensors, keys)

    with tf.device(None):
        traced = tf.function(serve, autograph=False).get_concrete_function(**serving.inputs.specs)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(folder), {SIGNATURE: traced}, options)
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


def _check_replaceable(path: Path) -> None:
    if not path.exists():
        return
    entries = {entry.name for entry in path.iterdir()} if path.is_dir() else {path.name}
    is_saved_model = path.is_dir() and entries & {"saved_model.pb", "saved_model.pbtxt"}
    if foreign := sorted(entries - _SAVED_MODEL_ENTRIES if is_saved_model else entries):
        raise ExportError(
            f"{path} is not just a SavedModel, and replacing it would delete {foreign[:3]}. "
            "Export to a new folder."
        )


def _report(
    path: Path,
    staged: Path,
    serving: Serving,
    precision: str,
    latency_ms: float,
    agreement: check.Agreement,
) -> ExportReport:
    return ExportReport(
        path=path,
        size_bytes=sum(file.stat().st_size for file in files.files(staged)),
        latency_ms=latency_ms,
        precision=precision,
        calibration=serving.calibration,
        **dataclasses.asdict(agreement),
    )


def _shown(report: ExportReport, verbose: bool) -> ExportReport:
    if verbose:
        print(report)
    return report
