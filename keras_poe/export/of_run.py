"""The exports of a run: checked on its own images, and carrying its latest calibration."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_poe.console import log
from keras_poe.data.promises import grouping
from keras_poe.data.run_folder import RunFolder, schema_of
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.export import formats
from keras_poe.export.report import ExportReport
from keras_poe.intervals import Rule
from keras_poe.models import OrdinalRegressor
from keras_poe.runtime.arrays import BATCH_SIZE, Arrays
from keras_poe.runtime.runner import read_metadata

_CHECKED = 32
_REPRESENTATIVE = 200
# Decodes "train" or "calibration" examples: all of them, or at most so many.
Source = Callable[[str, int | None], Examples]


def export(
    model: OrdinalRegressor,
    folder: RunFolder,
    source: Source,
    quantize: str | None = None,
    output: Path | None = None,
) -> list[ExportReport]:
    """Writes `model.tflite` or `output`; and `saved_model/`, unless that is up to date."""
    path, arguments = output or folder / "model.tflite", _arguments(model, folder, source, quantize)
    reports = [formats.tflite(model, path, quantize=quantize, verbose=False, **arguments)]
    if path.absolute().parent.resolve() == folder.path.resolve():
        _record(model, folder, path.name, quantize or "float32")
    if not (folder.current_export("saved_model") and is_stored(model, folder)):
        reports.insert(0, _saved_model(model, folder, arguments["examples"]))
    return reports


def refresh(
    model: OrdinalRegressor, folder: RunFolder, source: Source, add_missing: str = ""
) -> list[ExportReport]:
    """Rewrites each export in the run whose calibration is not the model's, at its precision.

    With a precision as `add_missing`, it also writes those that the run lacks.
    """
    precisions = (
        {"model.tflite": add_missing}
        if add_missing and not (folder / "model.tflite").exists()
        else {}
    )
    for path in sorted(folder.path.glob("*.tflite")):
        with contextlib.suppress(UserError, OSError):  # It is someone else's file.
            described = read_metadata(path)
            scales = {target: found["scale"] for target, found in described["targets"].items()}
            ours = scales == {target: x.get_config() for target, x in model.scales.items()}
            if ours and not folder.current_export(path.name):
                precisions[path.name] = described["precision"]
    reports = []
    if (add_missing or (folder / "saved_model").exists()) and not folder.current_export(
        "saved_model"
    ):
        reports.append(_saved_model(model, folder, _examples(model, source)))
    for name, precision in sorted(precisions.items(), key=lambda item: item[1] != "float32"):
        try:
            quantize = None if precision == "float32" else precision
            arguments = _arguments(model, folder, source, quantize)
            reports.append(
                formats.tflite(model, folder / name, quantize=quantize, verbose=False, **arguments)
            )
        except UserError as error:
            raise UserError(
                f"{folder / name} is out of date, and cannot be rewritten. {error}"
            ) from error
        _record(model, folder, name, precision)
    return reports


def is_stored(model: OrdinalRegressor, folder: RunFolder) -> bool:
    """Whether the model's calibration is the one that the run fitted, on examples that it knows."""
    prices, found = folder.state.get("prices", {}), model.calibration
    return prices.keys() == found.keys() and all(
        Rule.of(prices[target][0]).is_like(found[target].rule) for target in found
    )


def _record(model: OrdinalRegressor, folder: RunFolder, name: str, precision: str) -> None:
    if is_stored(model, folder):
        folder.record_export(name, precision)


def _saved_model(model: OrdinalRegressor, folder: RunFolder, examples: Arrays) -> ExportReport:
    report = formats.saved_model(model, folder / "saved_model", examples, verbose=False)
    _record(model, folder, "saved_model", "float32")
    return report


def _arguments(
    model: OrdinalRegressor, folder: RunFolder, source: Source, quantize: str | None
) -> dict[str, Any]:
    """Only int8 needs the run's images: float16 moves predictions too little to matter."""
    if quantize != "int8":
        return {"examples": _examples(model, source)}
    if model.calibration and not is_stored(model, folder):
        raise UserError(
            "The model was calibrated outside this run, and int8 must be calibrated again on the "
            "same images. Give them to `keras-poe calibrate --data`, or to `Run.calibrate`."
        )
    held_out = source("calibration", None)
    # After `calibrate` on a new camera, its images are the ones whose ranges count.
    ranges = held_out if folder.state.get("calibration_root") else source("train", _REPRESENTATIVE)
    return {
        "examples": held_out.plain(held_out.sample(_CHECKED)),
        "representative": ranges.plain(ranges.sample(_REPRESENTATIVE)),
        "calibration_data": held_out.batches(BATCH_SIZE, model.scales),
        **grouping(folder.promises, held_out.manifest),
    }


def _examples(model: OrdinalRegressor, source: Source) -> Arrays:
    try:
        examples = source("calibration", _CHECKED)
        return examples.plain(examples.sample(_CHECKED))
    except UserError:
        log.info("The run's images are out of reach, so the export is checked on generated ones.")
    random = np.random.default_rng(0)
    generated: Arrays = {}
    for name, shape in schema_of(model).shapes.items():
        if len(shape) == 3:
            blobs = map(Image.fromarray, random.integers(0, 256, (_CHECKED, 6, 6, 3), "uint8"))
            generated[name] = np.stack([np.asarray(image.resize(shape[1::-1])) for image in blobs])
        else:
            generated[name] = random.random((_CHECKED, *shape), "float32")
    return generated
