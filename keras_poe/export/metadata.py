"""The description that travels inside an export, as JSON."""

import dataclasses
import json
from typing import Any

import numpy as np

from keras_poe.export.graph import Serving
from keras_poe.runtime.runner import FORMAT_VERSION

FORMAT = "keras_poe"


def describe(serving: Serving, precision: str) -> bytes:
    model = serving.model
    passed = dict(model.metadata)
    units, conventions = passed.pop("units", None) or {}, passed.pop("conventions", None) or {}
    targets = {}
    for target, scale in model.scales.items():
        found = serving.calibration.get(target)
        targets[target] = {
            "scale": scale.get_config(),
            "levels": scale.levels,
            "origin": scale.origin,
            "unit": units.get(target),
            "convention": conventions.get(target),
            "calibration": found and dataclasses.asdict(found),
        }
    own = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "precision": precision,
        "inputs": serving.inputs.describe(),
        "outputs": model.prediction_keys,
        "booleans": model.flag_keys,
        "targets": targets,
    }
    # A key of the user's that has one of these names is kept, under a longer one.
    passed = {(f"model_{key}" if key in own else key): value for key, value in passed.items()}
    try:
        return json.dumps(own | passed, allow_nan=False, default=_plain).encode()
    except (TypeError, ValueError) as error:
        raise ValueError(f"The model's `metadata` must be plain JSON data: {error}") from error


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
