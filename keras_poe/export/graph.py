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
from keras_poe.models import OrdinalRegressor, outputs
from keras_poe.tensors import Tensor


@dataclasses.dataclass(frozen=True)
class Serving:
    """A model with the inputs and the calibration of one export. The model is left as it is."""

    model: OrdinalRegressor
    inputs: Inputs
    calibration: dict[str, Calibration]

    @contextlib.contextmanager
    def scope(self, stand_ins: Iterable[tuple[keras.Variable, Any]] = ()) -> Iterator[None]:
        """Makes the model compute in float32 with this calibration, as constants.

        `stand_ins` pair weights with values to use for them, so that a traced graph captures none
        of the model's own variables, which may be spread over replicas.
        """
        state = list(stand_ins)
        for target in self.model.targets:
            variable, found = self.model.decoder(target).state, self.calibration.get(target)
            state.append((variable, found.to_vector() if found else np.zeros(variable.shape)))
        layers = self.model._flatten_layers()
        mixed = [(x, x.dtype_policy) for x in layers if x.compute_dtype != x.variable_dtype]
        try:
            for layer, policy in mixed:
                layer.dtype_policy = policy.variable_dtype
            with keras.StatelessScope(state):
                yield
        finally:
            for layer, policy in mixed:
                layer.dtype_policy = policy

    def weights(self, backbone: bool = True) -> list[tuple[keras.Variable, np.ndarray]]:
        """Each weight and its value, apart from the calibrations."""
        skipped = [*self.model.decoders, *([] if backbone else [self.model.backbone])]
        unwanted = {id(weight) for layer in skipped for weight in layer.weights}
        return [(w, w.numpy()) for w in self.model.weights if id(w) not in unwanted]

    def features(self, named: Mapping[str, Tensor]) -> Tensor:
        """The backbone's output."""
        result = self.model.backbone(self.inputs.for_backbone(named), training=False)
        return tf.cast(keras.tree.flatten(result)[0], "float32")

    def logits(self, features: Tensor) -> dict[str, Tensor]:
        """Each `T_logits`, and the embedding's score."""
        model, result = self.model, {}
        if (rank := len(features.shape)) > 2:
            first = rank > 3 and keras.config.image_data_format() == "channels_first"
            features = tf.reduce_mean(features, list(range(1 + first, rank - 1 + first)))
        if model.embedding is not None:
            features = model.embedding(features, training=False)
            result[model.score_key] = model.embedding.score(features)
        for target in model.targets:
            logits = model.head_layer(target)(features, training=False)
            result[outputs.key(target, "logits")] = logits
        return result

    def decode(self, features: Tensor) -> dict[str, Tensor]:
        """What calling the model gives, from the backbone's output."""
        result = self.logits(features)
        for target in self.model.targets:
            fields = self.model.decoder(target)(result[outputs.key(target, "logits")])
            result |= {outputs.key(target, field): value for field, value in fields.items()}
        return result

    def predictions(self, features: Tensor, keys: list[str]) -> dict[str, Tensor]:
        """The file's outputs, with ranks as their names."""
        result = self.decode(features)
        for target, scale in self.model.scales.items():
            for key in (outputs.key(target, field) for field in outputs.LEVEL_FIELDS):
                if scale.names is not None and key in keys:
                    ranks = tf.cast(result[key], "int32")
                    result[key] = tf.gather(tf.constant(scale.names), ranks)
        return {key: result[key] for key in keys}
