"""The table of predictions: what `predict` gives, and what `predictions.csv` holds."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe import console, files
from keras_poe.data.cells import plain
from keras_poe.data.manifest import Manifest, objects
from keras_poe.data.manifest_file import label_cells
from keras_poe.data.source import stream
from keras_poe.evaluation.predictor import Predictor
from keras_poe.evaluation.unfamiliar import Watch
from keras_poe.runtime import arrays, outputs
from keras_poe.text import exact

Columns = dict[str, Any]
_PLAIN_NUMBER = re.compile(r"(-?(0|[1-9]\d{0,14})(\.\d+)?)?")


def predict(
    predictor: Predictor, manifest: Manifest, probabilities: bool = False, batch_size: int = 32
) -> Columns:
    """A row for each example. One that cannot be read has its cause in the last column."""
    unwanted = {
        outputs.key(t, "probabilities") for t in predictor.schema.scales if not probabilities
    }
    keys, errors = [key for key in predictor.keys if key not in unwanted], []

    watch = Watch(predictor.familiar_key)

    def run(batch: arrays.Arrays, problems: list[str]) -> Mapping[str, Any]:
        errors.extend(problems)
        return watch.add(predictor.run(batch), [not cause for cause in problems])

    batches = stream(manifest, predictor.schema.preprocessing, batch_size)
    if len(manifest) > batch_size:
        batches = console.progress(
            batches, "Predicting", -(-len(manifest) // batch_size), unit="batch"
        )
    result = arrays.joined((run(*batch) for batch in batches), keys)
    watch.say()
    return as_columns(predictor, manifest, result, probabilities, errors)


def as_columns(
    predictor: Predictor,
    manifest: Manifest,
    result: arrays.Arrays,
    probabilities: bool = False,
    errors: list[str] | None = None,
) -> Columns:
    """`image`, the predictions, any labels, the user's other columns, and `error`."""
    scales, count = predictor.schema.scales, len(manifest)
    causes = objects([cause or None for cause in errors or [""] * count])
    failed, own = causes.astype(bool), {}
    for target, scale in scales.items():
        for field in ("prediction", "std", "lower", "upper"):  # Uncalibrated bounds stay empty.
            values = result.get(key := outputs.key(target, field), np.full(count, np.nan))
            values = np.where(failed, np.nan, values)
            own[key] = values if field == "std" else scale.decode(values)
            if scale.names and field != "std":
                own[key] = np.where(np.isnan(values), None, own[key])  # type: ignore[call-overload]
    flags = [outputs.key(target, "accepted") for target in scales]
    for key in (*flags, *(x.name for x in predictor.decisions), predictor.familiar_key):
        if key in predictor.keys:
            own[key] = np.where(failed, None, result[key]) if failed.any() else result[key]  # type: ignore[call-overload]
    for target, scale in scales.items() if probabilities else ():
        chances = np.where(failed[:, None], np.nan, result[outputs.key(target, "probabilities")])
        for level, column in zip(scale.levels, chances.T, strict=True):
            name = level if isinstance(level, str) else exact(level).replace("−", "-")
            own[outputs.unused(f"{target}_probability_{name}", own)] = column
    columns: Columns = {outputs.unused("image", own): manifest.names, **own}
    error = outputs.unused("error", columns)
    targets = {plain(target): target for target in scales}
    carried = [(target, objects(label_cells(manifest, target))) for target in manifest.labels]
    carried += (
        [("subject", manifest.subjects)] if manifest.labels and any(manifest.subjects) else []
    )
    for name, values in [*carried, *manifest.others.items()]:
        name = f"{targets[plain(name)]}_label" if plain(name) in targets else name
        columns[outputs.unused(name, {*columns, error})] = values
    return columns | {error: causes}


def as_frame(columns: Columns, index: Any = None) -> Any:
    """A DataFrame, in which a label file's columns of plain numbers are numbers."""
    import pandas as pd  # The command line need not wait for it.

    def typed(values: Any) -> Any:
        texts = isinstance(values, np.ndarray) and values.dtype == object and any(values)
        if texts and all(isinstance(x, str) and _PLAIN_NUMBER.fullmatch(x) for x in values):
            return pd.to_numeric(values)
        return values

    def as_written(values: Any) -> Any:
        # In float32 a bound of 0.3 is above the label 0.3, and the interval would seem to miss it.
        return values.astype(str).astype(float) if values.dtype == "float32" else values

    (first, names), *rest = columns.items()
    predicted = {key for key in columns if f"{key}_std" in columns}
    predicted |= {outputs.key(key, field) for key in predicted for field in outputs.LEVEL_FIELDS}
    frame = pd.DataFrame(
        {first: names} | {k: (as_written if k in predicted else typed)(x) for k, x in rest}
    )
    return frame if index is None else frame.set_axis(index)


def check_replaceable(path: Path) -> None:
    def is_predictions(path: Path) -> bool:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            header = next(csv.reader([file.readline(100_000)]))
        ends = [name.rstrip("_") for name in header[:1] + header[-1:]]
        return ends == ["image", "error"] and header[2:3] == [f"{header[1]}_std"]

    files.check_replaceable(path, "a file of predictions", is_predictions)
