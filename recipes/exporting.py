"""Exports a run's model, checked on the run's own data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import keras_poe as poe
from recipes.config.experiment import ExperimentConfig
from recipes.data import Examples, Prepared
from recipes.errors import UserError
from recipes.run_folder import RunFolder
from recipes.training.batches import Batch, plain_batches, read_plain

_CHECKED = 32
_REPRESENTATIVE = 200


def export_run(
    model: poe.OrdinalRegressor,
    config: ExperimentConfig,
    folder: RunFolder,
    data: Prepared,
    quantize: str | None = None,
    output: Path | None = None,
) -> list["poe.export.ExportReport"]:
    """Writes `saved_model/` and `model.tflite`, or the TFLite file to `output`."""
    examples = _sample(data.validation, _CHECKED, config)
    quantizing: dict[str, Any] = {}
    if quantize:
        quantizing = {
            "representative": _sample(data.train, _REPRESENTATIVE, config),
            "calibration_data": _labelled_batches(data.validation, config),
        }
    try:
        path = output or folder / "model.tflite"
        reports = [
            poe.export.saved_model(model, folder / "saved_model", examples, verbose=False),
            poe.export.tflite(model, path, examples, quantize, verbose=False, **quantizing),
        ]
    except poe.export.ExportError as error:
        raise UserError(str(error)) from error
    if not (quantize or output):
        folder.record_export(model.targets)
    return reports


def _sample(examples: Examples, count: int, config: ExperimentConfig) -> Batch:
    return read_plain(examples, np.random.default_rng(0).permutation(len(examples))[:count], config)


def _labelled_batches(
    examples: Examples, config: ExperimentConfig
) -> Iterator[tuple[Batch, Batch]]:
    for number, batch in enumerate(plain_batches(examples, config)):
        start = number * config.trainer.batch_size
        rows = slice(start, start + len(batch["image"]))
        yield batch, {target: values[rows] for target, values in examples.labels.items()}
