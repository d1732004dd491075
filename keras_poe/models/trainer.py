"""`compile`, `fit`, `evaluate` and `predict` for a model whose labels lie on scales."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from keras_poe import replicas
from keras_poe.models import labels, sampling, surveying
from keras_poe.models.objective import Objective
from keras_poe.models.scoring import Scoring
from keras_poe.runtime import outputs
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor, traced_here

RANKS = "keras_poe/ranks"  # The mean rank of each predicted distribution, `(batch, targets)`.
STRANGENESS = "keras_poe/strangeness"  # From `Familiarity`.


@dataclasses.dataclass
class _Untracked:
    """Holds what Keras must neither save nor lock once the model is built."""

    objective: Any = None
    scoring: Any = None
    arguments: Any = None
    logs_ranks: bool = False
    forward: Callable[[Any], Callable[[Any], dict[str, Tensor]]] | None = None


class OrdinalTrainer(keras.Model):
    """The training interface of `OrdinalRegressor`."""

    scales: Mapping[str, Scale]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._state = _Untracked()

    @property
    def prediction_keys(self) -> list[str]:
        raise NotImplementedError

    def compile(
        self,
        optimizer: Any = "adam",
        loss: Any = None,
        loss_weights: Mapping[str, float] | None = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        teacher_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        """Configures training. The losses, and each target's MAE, follow from the heads.

        Args:
            optimizer: As in `keras.Model.compile`, like all arguments not listed here.
            loss: A loss on labels and logits to replace a head's main one, or a dict by target.
            loss_weights: A factor on each named target's losses.
            metrics: More metrics: a dict by target, or a list. In a list, a metric with a scale
                serves the targets on that scale, and any other serves all. The names of this
                package's metrics, such as `"quadratic_kappa"`, stand for them.
            weighted_metrics: The same, weighted by `sample_weight`.
            teacher_weight: The weight of a cross-entropy against a teacher's probabilities,
                which the labels hold as `T_teacher`, of shape `(n, num_levels)`.
        """
        state = self._state
        with self.distribute_strategy.scope():
            state.objective = Objective(self, loss, loss_weights, teacher_weight)
            state.scoring = Scoring(self.scales, metrics, weighted_metrics)
            # To Keras each metric has an output of its own, which keeps callbacks' "auto" modes.
            super().compile(optimizer, weighted_metrics=state.scoring.metrics, **kwargs)
        if isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
            # Keras looks at the first replica's gradients alone, and would apply another's NaN.
            is_finite = self.optimizer.check_finite
            self.optimizer.check_finite = lambda grads: replicas.everywhere(is_finite(grads))
        state.arguments = {
            "loss": loss,
            "loss_weights": loss_weights,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
            "teacher_weight": teacher_weight,
        }

    def get_compile_config(self) -> dict[str, Any]:
        if not self.compiled:
            return {}
        own = keras.saving.serialize_keras_object(self._state.arguments)
        return {**super().get_compile_config(), **own}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        objective = self._state.objective
        return [*super().metrics, *(objective.trackers.values() if objective else ())]

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        if self._state.objective is None:
            raise ValueError("Call `compile` before computing the loss.")
        # Read first: replicas share this list, and take turns wherever the objective sums.
        penalties = [keras.ops.sum(keras.ops.cast(term, "float32")) for term in self.losses]
        loss = self._state.objective(
            *labels.fill_missing(y, self.scales, sample_weight), y_pred, sample_weight
        )
        return loss + sum(penalties) / replicas.count()

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        filled = labels.fill_missing(y, self.scales, sample_weight)
        arguments = self._state.scoring.arguments(*filled, y_pred, sample_weight)
        logs = super().compute_metrics(x, *arguments)
        if not self._state.logs_ranks:
            return logs
        ranks = [
            tf.linalg.matvec(y_pred[outputs.key(t, "probabilities")], tf.range(float(len(scale))))
            for t, scale in self.scales.items()
        ]
        return logs | {RANKS: tf.stack(ranks, axis=1)}

    def log_ranks(self) -> None:
        """Makes each step's logs hold `RANKS`, for a loop other than `fit`."""
        self._state.logs_ranks = True

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.fit`. The keys of `class_weight` are levels, in the user's units.

        It ends by fitting the embedding's variance, and what is familiar, on a sample of `x`.
        """
        given = inspect.signature(super().fit).bind(*args, **kwargs).arguments
        if (validation := given.get("validation_data")) is not None:
            x, y, weights = keras.utils.unpack_x_y_sample_weight(validation)
            given["validation_data"] = (*labels.encode_data(x, y, self.scales, weights), weights)
        class_weight = given.pop("class_weight", None)
        weigh = labels.class_weigher(class_weight, self.scales) if class_weight else None
        x, y = self.checked(given.pop("x", None)), given.pop("y", None)
        x, y = labels.encode_data(x, y, self.scales, given.get("sample_weight"), weigh)
        if weigh is not None and y is not None:
            weights = given["sample_weight"] = np.array(weigh(y, given.get("sample_weight")))
            if validation is None:  # Keras weighs only the examples that it trains on.
                weights[int(len(weights) * (1.0 - given.get("validation_split", 0.0))) :] = 1
        x, sample = sampling.watched(x)
        history = super().fit(x, y, **given)
        if history.epoch and (inputs := sample()) is not None:
            surveying.survey(self, inputs)
        return history

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(super().evaluate).bind(*args, **kwargs).arguments
        x, y, more = (
            self.checked(given.pop("x", None)),
            given.pop("y", None),
            given.pop("kwargs", {}),
        )
        x, y = labels.encode_data(x, y, self.scales, given.get("sample_weight"))
        return super().evaluate(x, y, **given, **more)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        y = labels.encode(y, self.scales, sample_weight)
        if class_weight:
            sample_weight = labels.class_weigher(class_weight, self.scales)(y, sample_weight)
        return super().train_on_batch(x, y, sample_weight, return_dict=return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        y = labels.encode(y, self.scales, sample_weight)
        return super().test_on_batch(x, y, sample_weight, return_dict)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> dict[str, np.ndarray]:
        if not args and set(kwargs) <= {"verbose"} and self._is_one_batch(x):
            return self.predict_on_batch(x)  # Keras's input pipeline would take longer than this.
        return self.to_predictions(
            super().predict(labels.without_labels(self.checked(x)), *args, **kwargs)
        )

    def predict_on_batch(self, x: Any) -> dict[str, np.ndarray]:
        return self.to_predictions(super().predict_on_batch(self.checked(x)))

    def predict_step(self, data: Any) -> dict[str, Tensor]:
        internal = [
            self.embedding_key,
            STRANGENESS,
            *(outputs.key(t, "logits") for t in self.scales),
        ]
        return {k: value for k, value in super().predict_step(data).items() if k not in internal}

    def run_batch(self, inputs: Any) -> dict[str, Tensor]:
        """`self(inputs)` in inference mode, traced once for every batch size."""
        inputs = keras.tree.map_structure(tf.convert_to_tensor, inputs)
        if not self.built:
            self(inputs)
        if self._state.forward is None:
            self._state.forward = traced_here(lambda x: self(x)).get_concrete_function
        specs = keras.tree.map_structure(
            lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), inputs
        )
        return self._state.forward(specs)(inputs)

    def retrace(self) -> None:
        """Forgets the traced predictions, whose outputs have changed."""
        self._state.forward = self.predict_function = None

    def to_predictions(self, result: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """What `predict` gives, from the outputs of a call: arrays, with ranks as their names."""
        predictions = {key: np.asarray(result[key]) for key in self.prediction_keys}
        for target, scale in self.scales.items():
            for key in (outputs.key(target, field) for field in outputs.LEVEL_FIELDS):
                if key in predictions:
                    predictions[key] = scale.decode(predictions[key])
        return predictions

    def _is_one_batch(self, x: Any) -> bool:
        arrays = keras.tree.flatten(x)
        plain = all(isinstance(a, np.ndarray) and a.ndim and a.dtype != object for a in arrays)
        sizes = {len(array) for array in arrays} if plain else set()
        return self._distribute_strategy is None and len(sizes) == 1 and 0 < sizes.pop() <= 32

    def checked(self, x: Any) -> Any:
        """`x`, unless it is one of the usual mistakes, which Keras would report obscurely."""
        declared = getattr(self.backbone, "inputs", None) or []
        given = x
        if isinstance(x, tf.data.Dataset):
            given = x.element_spec[0] if isinstance(x.element_spec, tuple) else x.element_spec
        arrays = keras.tree.flatten(given)
        takes_numbers = declared and not any(tensor.dtype == "string" for tensor in declared)
        for array in arrays:
            if isinstance(x, str | os.PathLike) or (takes_numbers and _is_text(array)):
                raise ValueError(
                    "`x` must hold pixels, not file paths. For files, use `keras_poe.load(RUN)"
                    f".predict(paths)` or `keras_poe.datasets`. Received: {str(array)[:100]}"
                )
            if isinstance(array, Image.Image):
                raise ValueError("`x` must hold arrays, not PIL images. See `Preprocessing`.")
            if not hasattr(array, "shape"):
                continue
            shape = tuple(array.shape)
            if shape[:1] == (0,):
                raise ValueError(f"`x` is empty: it has no examples. Received: shape={shape}")
            wanted = tuple(declared[0].shape) if len(declared) == len(arrays) == 1 else ()
            if len(wanted) == 4 and len(shape) == 3 and wanted[-1] == shape[-1]:
                raise ValueError(
                    f"`x` must be a batch of images, of shape {wanted}. For one image, pass "
                    f"`image[None]`; for a dataset, batch it. Received: shape={shape}"
                )
        if not arrays:
            raise ValueError(f"`x` is empty: it has no examples. Received: {x!r}")
        return x

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        # Keras averages the replicas' first batches, and fails when they differ in size.
        if iterator is not None and self._distribute_strategy is not None:
            for _, _, batches in iterator:
                data_batch = self.distribute_strategy.experimental_local_results(next(batches))[0]
                break
        super()._maybe_symbolic_build(data_batch=data_batch)


def _is_text(array: Any) -> bool:
    dtype = getattr(array, "dtype", None)
    if isinstance(dtype, tf.DType):
        return dtype == tf.string
    first = (
        np.ravel(array)[0] if getattr(dtype, "kind", "") in tuple("OSU") and array.size else array
    )
    return isinstance(first, str | bytes | os.PathLike)
