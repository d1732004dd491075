"""The model that a config describes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras

import keras_poe as poe
from recipes.backbones import build_backbone, embedding_weights
from recipes.config.experiment import ExperimentConfig, ModelConfig
from recipes.data import Prepared
from recipes.errors import UserError
from recipes.run_folder import RunFolder
from recipes.training.batches import input_shapes

_HEAD_SETTINGS = (
    "objective",
    "sampling",
    "num_samples",
    "dropout",
    "decoding",
    "soft_labels",
    "loss_weight",
    "second_loss_weight",
    "layer_options",
    "loss_options",
)


def build_model(
    config: ExperimentConfig, data: Prepared, policy: str = "float32", pretrained: bool = False
) -> poe.OrdinalRegressor:
    """A model whose weights, pretrained ones apart, depend on `trainer.seed` alone."""
    model, embedding = config.model, config.model.embedding
    keras.utils.set_random_seed(config.trainer.seed)
    with _dtype_policy(policy), _naming_the_section():
        heads = {target: _head(model, data, target) for target in data.scales}
        shapes = input_shapes(data.train, config)
        backbone = build_backbone(model.backbone, shapes, pretrained)
        gaussian = poe.layers.GaussianEmbedding(
            embedding.units, noise=embedding.noise, initial_std=embedding.initial_std
        )
        built = poe.OrdinalRegressor(
            backbone,
            data.scales,
            head=heads,
            embedding=gaussian if embedding.enabled else None,
            ordinal_weight=embedding.ordinal_weight,
            vib_weight=embedding.vib_weight,
            ordinal_loss=poe.losses.OrdinalDistributionLoss(
                embedding.distance, embedding.margin, embedding.mining
            ),
            metadata={"units": data.units, "conventions": data.conventions},
        )
        for target, head in heads.items():
            head.make_losses(data.scales[target])  # Refuses bad options now, with their section.
    return built


def set_first_weights(model: poe.OrdinalRegressor, settings: ModelConfig, data: Prepared) -> None:
    """The biases, and what comes from an earlier run or a pretrained embedding."""
    if settings.prior_biases:
        model.initialize_biases(data.train.labels)
    mean = model.embedding and model.embedding.mean
    if settings.start_from:
        earlier = RunFolder(Path(settings.start_from)).load_model()
        try:
            model.backbone.set_weights(earlier.backbone.get_weights())
            if mean and earlier.embedding and earlier.embedding.mean:
                mean.set_weights(earlier.embedding.mean.get_weights())
        except ValueError as error:
            raise UserError(
                f"`model.start_from`: the run in {settings.start_from} has another backbone "
                "or embedding size."
            ) from error
    elif mean and (weights := embedding_weights(settings.backbone, settings.pretrained)):
        if weights[0].shape != tuple(mean.kernel.shape):
            raise UserError(
                f"{settings.backbone} has pretrained weights for an embedding of shape "
                f"{weights[0].shape}: set `model.embedding.units` to {weights[0].shape[1]}."
            )
        mean.set_weights(list(weights))


def _head(model: ModelConfig, data: Prepared, target: str) -> poe.Head:
    weights = model.class_weights
    if weights == "balanced":
        weights = data.scales[target].balanced_weights(data.train.labels[target])
    settings = {name: getattr(model, name) for name in _HEAD_SETTINGS}
    return poe.Head(model.head, class_weights=weights, **settings)


@contextlib.contextmanager
def _dtype_policy(policy: str) -> Iterator[None]:
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@contextlib.contextmanager
def _naming_the_section() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        raise UserError(f"In the `model` settings: {error}") from error
