"""From a model to TFLite's built-in operations.

A quantized file is two conversions joined: the quantized backbone, and the rest in float32.
"""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.errors import ExportError
from keras_poe.export import flatbuffer
from keras_poe.export.equalizing import equalized
from keras_poe.export.graph import Serving, Weights
from keras_poe.models import calibrating, labels
from keras_poe.runtime import arrays as named
from keras_poe.runtime.quiet import quiet
from keras_poe.runtime.runner import TFLiteRunner
from keras_poe.tensors import Tensor


def whole(serving: Serving) -> bytes:
    """The float32 file."""
    names, keys = list(serving.inputs.specs), serving.model.prediction_keys

    def serve(*tensors: Tensor) -> list[Tensor]:
        given = dict(zip(names, tensors, strict=True))
        return serving.numbers(serving.features(given), given, keys)

    model = _convert(serving, serve, serving.weights())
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
            weights = serving.weights()
            options["target_spec"] = tf.lite.TargetSpec(supported_types=[tf.float16])
        else:
            weights = equalized(serving, representative)
            options["representative_dataset"] = lambda: (
                list(batch.values()) for batch in named.batches(representative, 1)
            )
        model = _convert(serving, features, weights, **options)
        flatbuffer.run_slow_int8_in_float(model)
        flatbuffer.set_signature(model, names, ["features"])
        self._content = flatbuffer.write(model)
        description = {"inputs": serving.inputs.describe(), "outputs": ["features"]}
        self._runner = TFLiteRunner(self._content, description)
        self._shape = self(next(named.batches(representative, 1))).shape[1:]

    def __call__(self, arrays: named.Arrays) -> Tensor:
        return tf.constant(self._runner(arrays)["features"])

    def recalibrate(self, serving: Serving, data: Any, coverage_by: Any, subjects: Any) -> Serving:
        """`serving` with the same promises, fitted anew to this backbone's logits."""
        model, structure = serving.model, serving.inputs.structure

        def batches() -> Iterator[tuple[Any, named.Arrays]]:
            for inputs, given in _labelled_batches(data):
                arrays = serving.inputs.arrays(inputs, "calibration_data")
                by_target = labels.by_target(given, model.scales)
                values = {t: _values(by_target[t], model.scales, t, arrays) for t in model.scales}
                for part, own in zip(named.batches(arrays), named.batches(values), strict=True):
                    yield keras.tree.map_structure(part.get, structure), own

        def run(inputs: Any) -> dict[str, Tensor]:
            features = self(dict(zip(*map(keras.tree.flatten, (structure, inputs)), strict=True)))
            with serving.scope():
                return model.from_features(features)

        held_out, old = calibrating.collect(model, batches(), run), serving.calibration
        own_way = {target: "label" if found.bands else "average" for target, found in old.items()}
        promises = calibrating.Promises(
            {target: found.coverage for target, found in old.items()},
            {target: found.tolerable_error for target, found in old.items()},
            own_way if coverage_by is None else coverage_by,
            subjects,
            [decision for found in old.values() for decision in found.decisions],
        )
        return dataclasses.replace(
            serving,
            calibration={
                target: calibrating.fit(model, held_out, promises, target) for target in old
            },
            known=calibrating.familiar(model, held_out, subjects),
        )

    def complete(self, serving: Serving) -> bytes:
        """The file: this backbone, then the embedding, heads and decoders in float32."""
        names, keys = list(serving.inputs.specs), serving.model.prediction_keys

        def rest(features: Tensor, *tensors: Tensor) -> list[Tensor]:
            return serving.numbers(features, dict(zip(names, tensors, strict=True)), keys)

        spec = tf.TensorSpec((None, *self._shape))
        tail = _convert(serving, rest, serving.weights(backbone=False), spec)
        model = flatbuffer.read(self._content)
        flatbuffer.append(model, tail)
        flatbuffer.set_signature(model, names, keys)
        return flatbuffer.write(model)


def _convert(
    serving: Serving,
    function: Callable[..., Any],
    weights: Weights,
    features: tf.TensorSpec | None = None,
    **options: Any,
) -> flatbuffer.Model:
    """Converts a function of the model's inputs, after the backbone's `features` if given."""
    specs = [*([] if features is None else [features]), *serving.inputs.specs.values()]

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


def _values(given: Any, scales: Any, target: str, arrays: named.Arrays) -> np.ndarray:
    """Labels as numbers. Those beyond the scale stay, and count as misses."""
    given, scale, several = np.asarray(given), scales[target], len(scales) > 1
    named_grades = given.dtype.kind in "OSU"
    values = scale.encode(given, target, several) if named_grades else scale.measure(given)
    count, bad = named.count(arrays), np.isinf(values) if several else ~np.isfinite(values)
    if values.shape not in ((count,), (count, 1)) or bad.any():
        raise ValueError(
            f"`{target}` in `calibration_data` must hold a finite label for each of {count} "
            f"inputs. Received: shape={values.shape}, {bad.sum()} not finite"
        )
    return values.reshape(-1)
