"""The pipeline's examples as `tf.data` sets, for those who call `model.fit` themselves."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe.config import overrides
from keras_poe.console import log
from keras_poe.data import prepared
from keras_poe.data.manifest import Shapes
from keras_poe.data.scales import widened
from keras_poe.data.store import Examples
from keras_poe.data.stored import scratch
from keras_poe.scale import Scale
from keras_poe.training.batches import TrainingBatches


@dataclasses.dataclass(frozen=True)
class Datasets:
    """
    Attributes:
        train: One epoch of augmented batches. Each pass over it is shuffled and augmented anew.
        validation: Plain batches, in order.
        test: The same.
        scales: By target, a scale that holds the labels of every split.
        shapes: Each input's shape, for `build_backbone`.
        labels: The training labels by target, for `initialize_biases`.
        statistics: The further inputs' means and deviations, for `build_backbone`.
        metadata: Units and preprocessing, for `OrdinalRegressor` to carry into its exports.
    """

    train: tf.data.Dataset
    validation: tf.data.Dataset
    test: tf.data.Dataset
    scales: dict[str, Scale]
    shapes: Shapes
    labels: dict[str, np.ndarray]
    statistics: prepared.Statistics
    metadata: dict[str, Any]


def datasets(
    table: Any,
    targets: str | Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    grades: Sequence[str] | None = None,
    image_dir: Any = None,
) -> Datasets:
    """Reads, checks, splits and augments `table` as `keras_poe.train` does, with its arguments."""
    config = overrides.from_arguments(
        table, settings, targets=targets, grades=grades, image_dir=image_dir
    )
    manifest = prepared.read_source(config.data, None if config.data.path else table)
    data = prepared.prepare(manifest, config.data, scratch())
    for line in data.describe():
        log.info("%s", line)
    # `fit` refuses a label off its scale, also in validation.
    labels = data.examples.manifest.labels
    scales = {
        t: widened(scale, labels[t], t in config.data.negated) for t, scale in data.scales.items()
    }
    batches, epochs = TrainingBatches(data.train, scales, config), itertools.count()
    count = batches.steps_per_epoch

    def next_steps(_: tf.Tensor) -> tf.data.Dataset:
        first = tf.numpy_function(lambda: np.int64(next(epochs) * count), [], "int64")
        return tf.data.Dataset.range(tf.ensure_shape(first, ()), tf.ensure_shape(first, ()) + count)

    steps = tf.data.Dataset.range(1).flat_map(tf.autograph.experimental.do_not_convert(next_steps))
    steps = steps.apply(tf.data.experimental.assert_cardinality(count))
    size = config.trainer.batch_size
    return Datasets(
        batches.at(steps, tf.distribute.InputContext()),
        _plain(data.validation, scales, size),
        _plain(data.test, scales, size),
        scales,
        data.train.shapes,
        data.train.values(scales),
        data.statistics,
        data.metadata,
    )


def _plain(examples: Examples, scales: Mapping[str, Scale], size: int) -> tf.data.Dataset:
    first = next(examples.batches(1, scales))
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype), first)
    found = tf.data.Dataset.from_generator(
        lambda: examples.batches(size, scales), output_signature=specs
    )
    return found.apply(tf.data.experimental.assert_cardinality(-(-len(examples) // size))).prefetch(
        2
    )
