"""A model's inference, in float32, in the two parts that quantization treats differently."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.calibration import Calibration
from keras_poe.export.inputs import Inputs
from keras_poe.models import OrdinalRegressor
from keras_poe.references import Known
from keras_poe.runtime import outputs
from keras_poe.tensors import Tensor, all_layers

Weights = list[tuple[keras.Variable, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Serving:
    """A model with the inputs and the calibration of one export. The model is left as it is."""

    model: OrdinalRegressor
    inputs: Inputs
    calibration: dict[str, Calibration]
    known: Known | None

    @contextlib.contextmanager
    def scope(self, stand_ins: Iterable[tuple[keras.Variable, Any]] = ()) -> Iterator[None]:
        """Makes the model compute in float32 with this calibration, as constants.

        `stand_ins` pair weights with values to use for them, so that a traced graph captures none
        of the model's own variables, which may be spread over replicas.
        """
        model = self.model
        layers = all_layers(model)
        mixed = [(x, x.dtype_policy) for x in layers if x.compute_dtype != x.variable_dtype]
        try:
            for layer, policy in mixed:
                layer.dtype_policy = policy.variable_dtype
            with keras.StatelessScope(list(stand_ins)), contextlib.ExitStack() as stack:
                stack.enter_context(model.familiarity.frozen(self.known))
                for target in model.targets:
                    stack.enter_context(model.decoder(target).frozen(self.calibration.get(target)))
                yield
        finally:
            for layer, policy in mixed:
                layer.dtype_policy = policy

    def weights(self, backbone: bool = True) -> Weights:
        """Each weight and its value, apart from the calibrations."""
        skipped = [
            *self.model.decoders,
            self.model.familiarity,
            *([] if backbone else [self.model.backbone]),
        ]
        unwanted = {id(weight) for layer in skipped for weight in layer.weights}
        return [(w, w.numpy()) for w in self.model.weights if id(w) not in unwanted]

    def features(self, named: Mapping[str, Tensor]) -> Tensor:
        """The backbone's output."""
        return tf.cast(self.model.features(self.inputs.for_backbone(named)), "float32")

    def results(self, features: Tensor, named: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.model.from_features(features, inputs=self.inputs.for_backbone(named))

    def numbers(
        self, features: Tensor, named: Mapping[str, Tensor], keys: list[str]
    ) -> list[Tensor]:
        """A TFLite file's outputs, all float32: the newer runtimes take no text or booleans."""
        result = self.results(features, named)
        return [tf.cast(result[key], "float32") for key in keys]

    def predictions(self, named: Mapping[str, Tensor], keys: list[str]) -> dict[str, Tensor]:
        """A SavedModel's outputs, which are what `predict` gives."""
        result = self.results(self.features(named), named)
        for target, scale in self.model.scales.items():
            for key in (outputs.key(target, field) for field in outputs.LEVEL_FIELDS):
                if scale.names is not None and key in keys:
                    result[key] = tf.gather(scale.names, tf.cast(result[key], "int32"))
                elif scale.origin:
                    result[key] = tf.cast(result[key], "float64") + scale.origin
        return {key: result[key] for key in keys}
