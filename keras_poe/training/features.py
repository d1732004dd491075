"""The outputs of a frozen backbone, computed once and used in every epoch."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from keras_poe import console
from keras_poe.config.experiment import AugmentConfig, DataConfig, ExperimentConfig
from keras_poe.data.prepared import Prepared
from keras_poe.data.store import Examples
from keras_poe.models.ordinal_regressor import FEATURES, OrdinalRegressor
from keras_poe.runtime.arrays import BATCH_SIZE, Arrays

_MAX_BYTES = 2_000_000_000


def can_cache(model: OrdinalRegressor, config: ExperimentConfig, data: Prepared) -> bool:
    """Whether the backbone is all frozen, and nothing asks for new images in each epoch.

    Mirroring and flips are cached. The other default changes to images are given up, unless they
    were changed: they would cost a pass over the data for each epoch.
    """
    chosen = config.augment != AugmentConfig() and any(vars(config.augment).values())
    sides = (1 + config.data.mirror) * (1 + config.data.flip)
    size = 4 * sides * len(data.examples) * model.backbone.output_shape[-1]
    needs_images = chosen or config.data.rotation or config.trainer.distillation.teachers
    return not (model.backbone.trainable_weights or needs_images) and size <= _MAX_BYTES


class FeatureCache:
    """Each example's features: plain, and mirrored or flipped where `config` declares that."""

    def __init__(
        self, model: OrdinalRegressor, examples: Examples, config: DataConfig | None = None
    ) -> None:
        sides = (1 + config.mirror, 1 + config.flip) if config else (1, 1)
        self._values = np.empty((*sides, len(examples), model.backbone.output_shape[-1]), "float32")
        run = tf.function(model.features, autograph=False, reduce_retracing=True)
        work = list(itertools.product(*map(range, sides), range(0, len(examples), BATCH_SIZE)))
        for mirrored, flipped, start in console.progress(work, "Features", len(work), unit="batch"):
            rows = np.arange(start, min(start + BATCH_SIZE, len(examples)))
            turn = (
                slice(None),
                slice(None, None, 1 - 2 * flipped),
                slice(None, None, 1 - 2 * mirrored),
            )
            batch = {key: x[turn] if x.ndim == 4 else x for key, x in examples.plain(rows).items()}
            floats = {key: tf.constant(x, "float32") for key, x in batch.items()}
            self._values[mirrored, flipped, rows] = tf.cast(run(floats), "float32")

    def read(self, indices: np.ndarray, mirrored: np.ndarray, flipped: np.ndarray) -> np.ndarray:
        return self._values[mirrored.astype(int), flipped.astype(int), indices]

    def batches(self, size: int) -> Iterator[Arrays]:
        """The plain features, in order."""
        plain = self._values[0, 0]
        return ({FEATURES: plain[start : start + size]} for start in range(0, len(plain), size))
