"""A trained model behind one face, be it a Keras model or a TFLite export."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_poe.data.manifest import Schema
from keras_poe.data.run_folder import schema_of
from keras_poe.decisions import Decision
from keras_poe.runtime import outputs
from keras_poe.runtime.arrays import Arrays
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.runtime.runner import load_tflite
from keras_poe.scale import Scale


@dataclasses.dataclass(frozen=True)
class Predictor:
    """
    Attributes:
        keys: The outputs that users see.
        calibration: By calibrated target, the fields of its `Calibration`.
        run: From a batch of inputs to those outputs and maybe more, with labels as their values.
        model: The `OrdinalRegressor`, unless it is an export.
    """

    schema: Schema
    keys: Sequence[str]
    calibration: Mapping[str, Mapping[str, Any]]
    units: Mapping[str, str]
    label_ranges: Mapping[str, Sequence[float]]
    run: Callable[[Arrays], Mapping[str, Any]]
    model: Any = None

    @property
    def familiar_key(self) -> str:
        return outputs.unused("familiar", self.schema.scales)

    @property
    def decisions(self) -> list[Decision]:
        return [
            Decision(**x) for own in self.calibration.values() for x in own.get("decisions", ())
        ]

    @classmethod
    def of_model(cls, model: Any) -> "Predictor":
        schema, named = schema_of(model), isinstance(model.backbone.input, dict)
        return cls(
            schema,
            model.prediction_keys,
            {target: dataclasses.asdict(found) for target, found in model.calibration.items()},
            model.metadata.get("units") or {},
            model.metadata.get("label_ranges", {}),
            lambda batch: model.run_batch(batch if named else batch["image"]),
            model,
        )

    @classmethod
    def of_export(cls, path: Path, preprocessing: Preprocessing | None = None) -> "Predictor":
        """`preprocessing` is for a file of format 1, which holds none."""
        runner = load_tflite(path, num_threads=os.cpu_count() or 1)
        described, targets = runner.metadata, runner.metadata["targets"]
        scales = {target: Scale.from_config(found["scale"]) for target, found in targets.items()}
        shapes = {name: tuple(spec["shape"][1:]) for name, spec in described["inputs"].items()}
        if described["format_version"] > 1 or preprocessing is None:
            preprocessing = runner.preprocessing

        def run(batch: Arrays) -> Arrays:
            result = runner(batch)
            for target, scale in scales.items():
                keys = {outputs.key(target, field) for field in outputs.LEVEL_FIELDS}
                result |= {key: scale.measure(result[key]) for key in keys & result.keys()}
            return result

        return cls(
            Schema(scales, shapes, preprocessing),
            described["outputs"],
            {t: found["calibration"] for t, found in targets.items() if found["calibration"]},
            {t: found["unit"] for t, found in targets.items() if found["unit"]},
            described.get("label_ranges", {}),
            run,
        )
