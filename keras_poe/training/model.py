"""The model that a config describes."""

import contextlib
import dataclasses
from collections.abc import Iterator

import keras

from keras_poe.backbones import records
from keras_poe.backbones.build import build_backbone
from keras_poe.config.experiment import ExperimentConfig, ModelConfig
from keras_poe.data.prepared import Prepared
from keras_poe.defaults import HeadOptions
from keras_poe.errors import UserError
from keras_poe.heads import Head
from keras_poe.layers import GaussianEmbedding
from keras_poe.losses import OrdinalDistributionLoss
from keras_poe.models import OrdinalRegressor


def build_model(
    config: ExperimentConfig, data: Prepared, policy: str = "float32", pretrained: bool = False
) -> OrdinalRegressor:
    """A model whose weights, pretrained ones apart, depend on `trainer.seed` alone."""
    model, embedding = config.model, config.model.embedding
    keras.utils.set_random_seed(config.trainer.seed)
    with _dtype_policy(policy), _naming_the_section():
        heads = {target: _head(model, data, target) for target in data.scales}
        backbone = build_backbone(
            model.backbone, data.train.shapes, pretrained, data.statistics, *depths(config)
        )
        gaussian = GaussianEmbedding(
            embedding.units, noise=embedding.noise, initial_std=embedding.initial_std
        )
        built = OrdinalRegressor(
            backbone,
            data.scales,
            head=heads,
            embedding=gaussian if embedding.enabled else None,
            ordinal_weight=embedding.ordinal_weight,
            vib_weight=embedding.vib_weight,
            ordinal_loss=OrdinalDistributionLoss(
                embedding.distance, embedding.margin, embedding.mining
            ),
            metadata=data.metadata,
        )
        for target, head in heads.items():
            head.make_losses(data.scales[target])  # Refuses bad options now, with their section.
    return built


def depths(config: ExperimentConfig) -> tuple[float, float]:
    """`model.frozen` and `trainer.depth_decay`, with the backbone's defaults."""
    model = config.model
    trained = bool(model.pretrained or model.start_from)
    return records.find(model.backbone).depths(trained, model.frozen, config.trainer.depth_decay)


def _head(model: ModelConfig, data: Prepared, target: str) -> Head:
    weights = model.class_weights
    if weights == "balanced":
        weights = data.scales[target].balanced_weights(data.train.manifest.labels[target])
    settings = {x.name: getattr(model, x.name) for x in dataclasses.fields(HeadOptions)[1:]}
    return Head(model.head, **settings | {"class_weights": weights})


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
    except UserError:
        raise
    except (ValueError, TypeError) as error:
        raise UserError(f"In the `model` settings: {error}") from error
