"""From a model to TFLite's built-in operations.

A quantized file is two conversions joined: the quantized backbone, and the rest in float32.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe.calibration import Calibration
from keras_poe.export import flatbuffer
from keras_poe.export import inputs as named
from keras_poe.export.graph import Serving
from keras_poe.export.quiet import quiet
from keras_poe.export.report import ExportError
from keras_poe.export.runner import TFLiteRunner
from keras_poe.models import labels, outputs
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor


def whole(serving: Serving) -> bytes:
    """The float32 file."""
    names, keys = list(serving.inputs.specs), serving.model.prediction_keys

    def serve(*tensors: Tensor) -> list[Tensor]:
        features = serving.features(dict(zip(names, tensors, strict=True)))
        return list(serving.predictions(features, keys).values())

    model = _convert(serving, serve)
    flatbuffer.set_signature(model, names, keys)
    return flatbuffer.write(model)


class QuantizedBackbone:
    """The backbone in float16 or int8. Calling it gives float32 features."""

    def __init__(self, serving: Serving, precision: str, representative: named.Arrays) -> None:
        names = list(serving.inputs.specs)

        def features(*tensors: Tensor) -> Tensor:
            return serving.features(dict(zip(names, tensors, strict=True)))

        options: dict[str, Any] = {"optimizations": [tf.lite.Optimize.DEFAULT]}
        if precision == "float16":
            options["target_spec"] = tf.lite.TargetSpec(supported_types=[tf.float16])
        else:
            options["representative_dataset"] = lambda: (
                list(batch.values()) for batch in named.batches(representative, 1)
            )
        model = _convert(serving, features, **options)
        flatbuffer.run_slow_int8_in_float(model)
        flatbuffer.set_signature(model, names, ["features"])
        self._content = flatbuffer.write(model)
        description = {"inputs": serving.inputs.describe(), "outputs": ["features"]}
        self._runner = TFLiteRunner(self._content, description)
        self._shape = self(next(named.batches(representative, 1))).shape[1:]

    def __call__(self, arrays: named.Arrays) -> Tensor:
        return tf.constant(self._runner(arrays)["features"])

    def recalibrate(self, serving: Serving, data: Any) -> Serving:
        """`serving` with the same promises, fitted anew to this backbone's logits."""
        model = serving.model
        logits: dict[str, list[np.ndarray]] = {target: [] for target in model.targets}
        values: dict[str, list[np.ndarray]] = {target: [] for target in model.targets}
        for inputs, given in _labelled_batches(data):
            arrays = serving.inputs.arrays(inputs, "calibration_data")
            by_target = labels.by_target(given, model.scales)
            for target, scale in model.scales.items():
                values[target].append(_values(by_target[target], scale, target, arrays))
            with serving.scope():
                for batch in named.batches(arrays):
                    result = serving.logits(self(batch))
                    for target in model.targets:
                        logits[target].append(result[outputs.key(target, "logits")].numpy())
        if not values[model.targets[0]]:
            raise ValueError("`calibration_data` gave no examples. Was its iterator used up?")
        found = {
            target: model.decoder(target).fit_calibration(
                np.concatenate(logits[target]),
                np.concatenate(values[target]),
                old.coverage,
                old.tolerable_error,
            )
            for target, old in serving.calibration.items()
        }
        stored: dict[str, Any] = {
            t: Calibration.from_vector(c.to_vector()) for t, c in found.items()
        }
        return dataclasses.replace(serving, calibration=stored)

    def complete(self, serving: Serving) -> bytes:
        """The file: this backbone, then the embedding, heads and decoders in float32."""
        keys = serving.model.prediction_keys
        tail = _convert(
            serving,
            lambda features: list(serving.predictions(features, keys).values()),
            tf.TensorSpec((None, *self._shape)),
        )
        model = flatbuffer.read(self._content)
        flatbuffer.append(model, tail)
        flatbuffer.set_signature(model, list(serving.inputs.specs), keys)
        return flatbuffer.write(model)


def _convert(
    serving: Serving,
    function: Callable[..., Any],
    features: tf.TensorSpec | None = None,
    **options: Any,
) -> flatbuffer.Model:
    """Converts a function of the model's inputs, or else of the backbone's `features`."""
    specs = serving.inputs.specs.values() if features is None else [features]
    weights = serving.weights(backbone=features is None)

    def frozen(*tensors: Tensor) -> Any:
        with serving.scope(weights):
            return function(*tensors)

    with quiet():
        # Without an object to track, the converter skips saving and reloading a SavedModel.
        traced = tf.function(frozen, autograph=False).get_concrete_function(*specs)
        converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
        for option, value in options.items():
            setattr(converter, option, value)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        try:
            return flatbuffer.read(converter.convert())
        except Exception as error:  # The converter's own error class is not public.
            raise ExportError(
                "The model cannot be converted to TFLite's built-in operations. Change the layer "
                f"at fault, or export a SavedModel. The converter said: {_summary(error)}"
            ) from error


def _summary(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return next((line for line in lines if line.startswith("TF Select ops")), lines[0])[:300]


def _labelled_batches(data: Any) -> Iterator[tuple[Any, Any]]:
    pair = isinstance(data, tuple | list) and len(data) == 2
    if pair and not all(isinstance(part, tuple) for part in data):
        return iter([(data[0], data[1])])
    stream = data if hasattr(data, "cardinality") or hasattr(data, "num_batches") else None
    return labels.batches((batch for batch in data) if stream is None else stream, None, 0)


def _values(given: Any, scale: Scale, target: str, arrays: named.Arrays) -> np.ndarray:
    """Labels as numbers. Those beyond the scale stay, and count as misses."""
    given = np.asarray(given)
    values = scale.encode(given, target) if given.dtype.kind in "OSU" else given.astype("float32")
    count = named.count(arrays)
    if values.shape not in ((count,), (count, 1)) or not np.isfinite(values).all():
        raise ValueError(
            f"`{target}` in `calibration_data` must hold a finite label for each of {count} "
            f"inputs. Received: shape={values.shape}, {np.sum(~np.isfinite(values))} not finite"
        )
    return values.reshape(-1)
