"""What a fixed network gives for each example, computed once and used in every epoch."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe import console
from keras_poe.config.experiment import AugmentConfig, DataConfig, ExperimentConfig
from keras_poe.data.prepared import Prepared
from keras_poe.data.store import Examples
from keras_poe.models.ordinal_regressor import FEATURES, OrdinalRegressor
from keras_poe.runtime.arrays import BATCH_SIZE, Arrays
from keras_poe.tensors import traced_here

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


class Cache:
    """A network's vector for each example: plain, and mirrored or flipped if `config` says so.

    The examples of `parts` are numbered one after another.
    """

    def __init__(
        self,
        network: Callable[[Any], Any],
        parts: Sequence[Examples],
        config: DataConfig | None = None,
        title: str = "Features",
    ) -> None:
        sides = (1 + config.mirror, 1 + config.flip) if config else (1, 1)
        run = traced_here(network)
        batches = [(x, start) for x in parts for start in range(0, len(x), BATCH_SIZE)]
        work, results = list(itertools.product(*map(range, sides), batches)), []
        for mirrored, flipped, (examples, start) in console.progress(
            work, title, len(work), unit="batch"
        ):
            rows = np.arange(start, min(start + BATCH_SIZE, len(examples)))
            turn = np.s_[:, :: 1 - 2 * flipped, :: 1 - 2 * mirrored]
            batch = {key: x[turn] if x.ndim == 4 else x for key, x in examples.plain(rows).items()}
            floats = {key: tf.constant(x, "float32") for key, x in batch.items()}
            results.append(tf.cast(run(floats), "float32").numpy())
        self._values = np.concatenate(results).reshape(*sides, -1, results[0].shape[-1])
        self.plain = self._values[0, 0]

    def read(self, indices: np.ndarray, mirrored: np.ndarray, flipped: np.ndarray) -> np.ndarray:
        return self._values[mirrored.astype(int), flipped.astype(int), indices]

    def batches(self, size: int) -> Iterator[Arrays]:
        """A backbone's plain features, in order, as a model takes them."""
        return ({FEATURES: self.plain[i : i + size]} for i in range(0, len(self.plain), size))
