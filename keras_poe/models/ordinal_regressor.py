"""A backbone, an embedding, and a head for each target, as one Keras model."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import keras
from keras import ops

from keras_poe import defaults, heads, links
from keras_poe.calibration import Calibration
from keras_poe.decisions import parse as parse_decisions
from keras_poe.intervals import examples_needed
from keras_poe.layers import GaussianDense, GaussianEmbedding, OrdinalDecoder
from keras_poe.layers.familiarity import Familiarity
from keras_poe.layers.ordinal_decoder import DECISIONS
from keras_poe.losses import OrdinalDistributionLoss
from keras_poe.models import calibrating, labels
from keras_poe.models.objective import for_each_target
from keras_poe.models.trainer import STRANGENESS, OrdinalTrainer
from keras_poe.references import Known
from keras_poe.runtime import outputs
from keras_poe.scale import Scale, as_scale
from keras_poe.tensors import Tensor, check_not_negative

FORMAT_VERSION = 2
# Inputs under this key are the outputs of a frozen backbone, computed beforehand.
FEATURES = "keras_poe/features"


@keras.saving.register_keras_serializable(package="keras_poe")
class OrdinalRegressor(OrdinalTrainer):
    """Predicts ordered targets, and how sure each prediction is.

    Labels go in and predictions come out in the user's units. For each target `T`, `predict`
    gives `T`, `T_std` and `T_probabilities`; after `calibrate`, also `T_lower`, `T_upper` and
    `familiar`, `T_accepted` if it had a tolerable error, and each decision. With an embedding it
    also gives `poe_score`.
    Calling the model gives tensors for all of those, with names as ranks, and for `T_logits`
    and `embedding`.

    Args:
        backbone: Any Keras model that gives a vector, or a feature map, which is averaged.
        targets: A `Scale` for each target's name.
        head: A method's name or a `Head`; or a dict of them by target.
        embedding: A `GaussianEmbedding`, or `None` for a deterministic model.
        ordinal_weight: The weight of the ordinal distribution constraint, α. The paper's is 1e-4.
        vib_weight: The weight of the VIB term, β. The paper's is 1e-5.
        ordinal_loss: An `OrdinalDistributionLoss`, for another distance, margin or mining.
        metadata: Plain data to save with the model, such as `{"units": {"age": "years"}}`.
            Its `"label_ranges"`, by target, are the decoders' `label_range`.

    Example:

    >>> backbone = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "relu")])
    >>> model = OrdinalRegressor(backbone, {"age": Scale.range(0, 100)})
    >>> model.compile(optimizer="adam")
    >>> x, y = np.ones((20, 4)), np.arange(20)
    >>> history = model.fit(x, y, verbose=0)
    >>> sorted(model.predict(x, verbose=0))
    ['age', 'age_probabilities', 'age_std', 'poe_score']
    """

    def __init__(
        self,
        backbone: keras.Model,
        targets: Mapping[str, Scale],
        head: heads.Head | str | Mapping[str, heads.Head | str] = defaults.HeadOptions.method,
        embedding: GaussianEmbedding | str | None = "default",
        ordinal_weight: float = defaults.ORDINAL_WEIGHT,
        vib_weight: float = defaults.VIB_WEIGHT,
        ordinal_loss: OrdinalDistributionLoss | None = None,
        metadata: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(targets, Mapping):
            raise ValueError(f"`targets` must map names to scales. Received: targets={targets!r}")
        if not isinstance(backbone, keras.Layer):
            raise ValueError(f"`backbone` must be a Keras model. Received: backbone={backbone!r}")
        if embedding not in (None, "default") and not isinstance(embedding, GaussianEmbedding):
            raise ValueError(
                f"`embedding` must be a `GaussianEmbedding` or `None`. Received: {embedding!r}"
            )
        outputs.check_targets(targets)
        check_not_negative(ordinal_weight=ordinal_weight, vib_weight=vib_weight)
        chosen = for_each_target("head", head, targets)
        self.scales = MappingProxyType(
            {t: as_scale(targets[t], f"targets[{t!r}]") for t in targets}
        )
        self.heads = MappingProxyType(
            {t: heads.get(chosen.get(t, defaults.HeadOptions.method)) for t in targets}
        )
        self.metadata = MappingProxyType(dict(metadata or {}))
        self.ordinal_weight = ordinal_weight
        self.vib_weight = vib_weight
        self.ordinal_loss = ordinal_loss or OrdinalDistributionLoss()
        self.embedding_key = outputs.unused("embedding", targets)
        self.familiar_key = outputs.unused("familiar", targets)
        self.score_key = outputs.unused("poe_score", targets)

        self.backbone = backbone
        self.embedding = (
            GaussianEmbedding(noise="drift") if isinstance(embedding, str) else embedding
        )
        # Layers are named by position: a target's name can hold any character.
        parts = list(enumerate(zip(self.heads.values(), self.scales.values(), strict=True)))
        self.head_layers = [h.make_layer(s, name=f"head_{i}") for i, (h, s) in parts]
        ranges = [self.metadata.get("label_ranges", {}).get(target) for target in self.scales]
        self.decoders = [
            h.make_decoder(s, label_range=ranges[i], name=f"decoder_{i}") for i, (h, s) in parts
        ]
        if getattr(backbone, "inputs", None):
            self.build(backbone.input_shape)

    @property
    def targets(self) -> list[str]:
        return list(self.scales)

    def head_layer(self, target: str) -> GaussianDense:
        """The layer that gives a target's logits."""
        return self.head_layers[self.targets.index(target)]

    def decoder(self, target: str) -> OrdinalDecoder:
        return self.decoders[self.targets.index(target)]

    def build(self, input_shape: Any) -> None:
        if getattr(self.backbone, "inputs", None):
            inputs, features = self.backbone.inputs, self.backbone.outputs
        else:
            inputs = keras.tree.map_shape_structure(keras.KerasTensor, input_shape)
            features = keras.tree.flatten(self.backbone(inputs))
        if len(features) != 1 or len(features[0].shape) < 2:
            raise ValueError(
                "`backbone` must give one vector or feature map for each example. "
                f"Received: outputs of shape {[f.shape for f in features]}"
            )
        shape: tuple[Any, ...] = (None, features[0].shape[_channel_axis(features[0])])
        if self.embedding is not None:
            if not self.embedding.built:
                self.embedding.build(shape)
            shape = self.embedding.compute_output_shape(shape)
        if not hasattr(self, "familiarity"):
            numbers = [
                x.shape if x.dtype != "string" else (None,) for x in keras.tree.flatten(inputs)
            ]
            self.familiarity = Familiarity(shape[-1], numbers, name="familiarity")
        for layer in self.head_layers:
            if not layer.built:
                layer.build(shape)
            for weight in layer.weights:
                weight.in_head = True  # `FusedOptimizer` gives these their own rate.

    def call(self, inputs: Any, training: bool | None = None) -> dict[str, Tensor]:
        return self.from_features(self.features(inputs, training), training, inputs)

    def features(self, inputs: Any, training: bool | None = None) -> Tensor:
        """The backbone's output."""
        if isinstance(inputs, Mapping) and FEATURES in inputs:
            return inputs[FEATURES]
        # Keras's random image layers take `None` for training.
        return keras.tree.flatten(self.backbone(inputs, training=bool(training)))[0]

    def embed(self, inputs: Any, training: bool | None = None) -> Tensor:
        """What the heads see: a Gaussian `(batch, 2, units)`, or else features `(batch, units)`."""
        return self.embedding_of(self.features(inputs, training), training)

    def pooled(self, features: Tensor) -> Tensor:
        """The backbone's output as a float32 vector."""
        if (rank := len(features.shape)) > 2:
            axes = [axis for axis in range(1, rank) if axis != _channel_axis(features)]
            features = ops.mean(features, axis=axes)
        return ops.cast(features, "float32")

    def embedding_of(self, features: Tensor, training: bool | None = None) -> Tensor:
        pooled = self.pooled(features)
        return pooled if self.embedding is None else self.embedding(pooled, training=training)

    def mean_embedding(self, embedding: Tensor) -> Tensor:
        return embedding if self.embedding is None else embedding[:, 0]

    def raw_inputs(self, inputs: Any) -> list[Tensor]:
        """`inputs` as the backbone would take them: in its order, and with its ranks."""
        if not (declared := getattr(self.backbone, "inputs", None)):
            return keras.tree.flatten(inputs)
        if isinstance(inputs, Mapping):
            own = getattr(self.backbone, "input", None)
            names = sorted(own) if isinstance(own, Mapping) else [x.name for x in declared]
            inputs = [inputs[name] for name in names] if set(names) <= set(inputs) else inputs
        pairs = zip(keras.tree.flatten(inputs), declared, strict=False)
        return [x[..., None] if len(x.shape) < len(own.shape) else x for x, own in pairs]

    def from_features(
        self, features: Tensor, training: bool | None = None, inputs: Any = None
    ) -> dict[str, Tensor]:
        """The model's outputs, from the backbone's. Without `inputs`, all are taken as familiar."""
        embedding, familiar = self.embedding_of(features, training), None
        result = {self.embedding_key: embedding}
        if self.embedding is not None:
            result[self.score_key] = self.embedding.score(embedding)
        if training:
            self.familiarity.erase()
        elif inputs is not None and not (isinstance(inputs, Mapping) and FEATURES in inputs):
            result[STRANGENESS] = self.familiarity(
                self.mean_embedding(embedding), self.raw_inputs(inputs)
            )
            familiar = result[self.familiar_key] = result[STRANGENESS] <= 1
        for target in self.targets:
            logits = self.head_layer(target)(embedding, training=training)
            fields = {"logits": logits, **self.decoder(target)(logits, familiar, training=training)}
            for field, value in fields.items():
                is_decision = field.startswith(DECISIONS)
                result[
                    field.removeprefix(DECISIONS) if is_decision else outputs.key(target, field)
                ] = value
        return result

    @property
    def calibration(self) -> dict[str, Calibration]:
        """Each target's calibration. It is empty before `calibrate`, and after more training."""
        found = {target: self.decoder(target).calibration for target in self.targets}
        return {target: value for target, value in found.items() if value is not None}

    @property
    def prediction_keys(self) -> list[str]:
        """The outputs that `predict` and exports give at present."""
        keys, calibrations = [], self.calibration
        for target in self.targets:
            found = calibrations.get(target)
            absent = {"lower": not found, "upper": not found}
            absent["accepted"] = not (found and found.tolerable_error)
            keys += [outputs.key(target, f) for f in outputs.FIELDS if not absent.get(f)]
        keys += self.flag_keys
        return keys if self.embedding is None else [*keys, self.score_key]

    @property
    def flag_keys(self) -> list[str]:
        """Those that belong to no one target: each decision, and `familiar`."""
        calibrations = self.calibration.values()
        keys = [decision.name for found in calibrations for decision in found.decisions]
        return keys + [self.familiar_key] * bool(calibrations and self.familiarity.known)

    def calibrate(
        self,
        x: Any,
        y: Any = None,
        coverage: float = 0.9,
        tolerable_error: float | Mapping[str, float] | None = None,
        batch_size: int = 32,
        *,
        coverage_by: Any = "label",
        subjects: Any = None,
        decisions: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> dict[str, Calibration]:
        """Fits a temperature and split-conformal intervals on examples that were not trained on.

        Over examples drawn as these were, an interval holds its label with a chance of at least
        `coverage`. They become familiar. Any further training erases the calibration.

        Args:
            x: Inputs as arrays; or a `tf.data.Dataset` or `PyDataset` of inputs and labels.
            y: Labels, as in `fit`.
            coverage: The wanted chance. 0.9 needs at least 9 examples; hundreds make it steady.
            tolerable_error: A mean absolute error, or one by target. With it, `T_accepted` marks
                the surest predictions whose error together stays within it.
            batch_size: The batch size for arrays.
            coverage_by: Where the promise holds: `"label"`, in each band of it; `"average"`,
                which is narrowest; or each example's group, such as its site.
            subjects: Each example's subject, to allow for how few they are.
            decisions: Yes-or-no outputs by name, as in `{"adult": {"at_least": 18, "risk": 0.01}}`.

        Returns:
            The `Calibration` of each target.
        """
        examples_needed(coverage)
        for_each_target("tolerable_error", tolerable_error, self.scales)
        batches = labels.batches(*labels.encode_data(self.checked(x), y, self.scales), batch_size)
        pairs = ((inputs, labels.by_target(values, self.scales)) for inputs, values in batches)
        asked = parse_decisions(decisions, self.scales)
        promises = calibrating.Promises(coverage, tolerable_error, coverage_by, subjects, asked)
        held_out = calibrating.collect(self, calibrating.surveyed(self, pairs))
        found = {
            target: calibrating.fit(self, held_out, promises, target) for target in self.targets
        }
        self.set_calibration(found, calibrating.familiar(self, held_out, subjects))
        return self.calibration

    def set_calibration(self, found: Mapping[str, Calibration], known: Known | None) -> None:
        """Stores what was fitted. A target that `found` lacks is left uncalibrated."""
        for target in self.targets:
            self.decoder(target).set_calibration(found.get(target))
        self.familiarity.set_known(known)
        if any(calibration.decisions for calibration in found.values()):
            self.retrace()

    def load_weights(self, filepath: Any, skip_mismatch: bool = False, **kwargs: Any) -> None:
        """As in Keras. If any weight is skipped, the stored calibration is not this model's."""
        try:
            super().load_weights(filepath, **kwargs)
        except ValueError:
            try:
                if not skip_mismatch:
                    raise
                super().load_weights(filepath, skip_mismatch=True, **kwargs)
            finally:
                if self.built:
                    self.set_calibration({}, None)
        self.retrace()

    def initialize_biases(self, y: Any) -> None:
        """Starts each head's biases from the distribution of the training labels."""
        if not self.built:
            raise ValueError("Build the model first: give the backbone an `Input`, or call it.")
        given = labels.by_target(y, self.scales)
        for target, scale in self.scales.items():
            counts = scale.counts(given[target]) + 1.0
            link = links.get(self.heads[target].link)
            self.head_layer(target).set_bias(link.prior_logits(counts / counts.sum(), scale))
            self.decoder(target).set_calibration(None)

    def get_config(self) -> dict[str, Any]:
        serialize = keras.saving.serialize_keras_object
        return {
            **super().get_config(),
            "format_version": FORMAT_VERSION,
            "backbone": serialize(self.backbone),
            "targets": [
                {"name": t, "scale": scale.get_config(), "head": self.heads[t].get_config()}
                for t, scale in self.scales.items()
            ],
            "embedding": serialize(self.embedding),
            "ordinal_weight": self.ordinal_weight,
            "vib_weight": self.vib_weight,
            "ordinal_loss": serialize(self.ordinal_loss),
            "metadata": dict(self.metadata),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "OrdinalRegressor":
        config = keras.saving.deserialize_keras_object(dict(config), custom_objects)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {version}, and this release of keras_poe reads "
                f"up to {FORMAT_VERSION}. Upgrade keras_poe."
            )
        targets = config.pop("targets")
        return cls(
            targets={target["name"]: Scale.from_config(target["scale"]) for target in targets},
            head={target["name"]: heads.Head.from_config(target["head"]) for target in targets},
            **config,
        )


def _channel_axis(features: Tensor) -> int:
    first = len(features.shape) > 3 and keras.config.image_data_format() == "channels_first"
    return 1 if first else len(features.shape) - 1
