"""Batches from stored examples, read as they are needed."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data.camera import imitated
from keras_poe.data.source import THREADS
from keras_poe.data.store import Examples
from keras_poe.models.ordinal_regressor import FEATURES
from keras_poe.scale import Scale
from keras_poe.training.augment import augment, draw_blur, resampling_layers, turned
from keras_poe.training.features import Cache

Batch = dict[str, np.ndarray]
_PIXELS_A_READER = 6_000


class TrainingBatches:
    """Shuffled, augmented batches. A step's examples depend on the seed and the step alone.

    So a resumed run goes on where it stopped, and each worker reads only its own part.
    """

    def __init__(
        self,
        examples: Examples,
        scales: Mapping[str, Scale],
        config: ExperimentConfig,
        unlabelled: Examples | None = None,
    ) -> None:
        self.parts = [examples, unlabelled] if unlabelled else [examples]
        count = sum(map(len, self.parts))
        self.scales, self.config = scales, config
        self.values = {
            target: np.pad(values, (0, count - len(values)), constant_values=np.nan)
            for target, values in examples.values(scales).items()
        }
        self.batch_size = min(config.trainer.batch_size, count)
        # The examples left over differ from epoch to epoch.
        self.steps_per_epoch = count // self.batch_size
        self.steps = self.steps_per_epoch * config.trainer.epochs
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)
        random = np.random.default_rng([config.trainer.seed, 2])
        self._mirrored_first = random.random(count) < 0.5
        self._flipped_first = random.random(count) < 0.5
        self.features: Cache | None = None  # Stands in for the images, once it is set.
        self.teachings: Cache | None = None

    def drawn(self, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A step's examples, and whether each is mirrored, and flipped."""
        data, (epoch, position) = self.config.data, divmod(step, self.steps_per_epoch)
        start = position * self.batch_size
        indices = self._order(epoch)[start : start + self.batch_size]
        # Each image alternates, so two epochs show both of its sides.
        mirrored = data.mirror & (self._mirrored_first[indices] ^ bool(epoch % 2))
        # Flips alternate half as fast, so four epochs show all four.
        flipped = data.flip & (self._flipped_first[indices] ^ bool(epoch // 2 % 2))
        return indices, mirrored, flipped

    def signs(self, target: str, mirrored: np.ndarray, flipped: np.ndarray) -> np.ndarray:
        """-1 for the examples whose `target` is negated, and 1 for the others."""
        data = self.config.data
        negated = (mirrored & (target in data.mirror_negates)) ^ (
            flipped & (target in data.flip_negates)
        )
        return np.where(negated, -1, 1).astype("float32")

    def read(self, step: int, replica: int = 0, replicas: int = 1) -> tuple[Batch, Batch]:
        """One replica's inputs and labels at a step."""
        config, data = self.config, self.config.data
        indices, mirrored, flipped = (
            np.array_split(x, replicas)[replica] for x in self.drawn(step)
        )
        random = np.random.default_rng([config.trainer.seed, 1, step, replica])
        labels = {
            target: values[indices] * self.signs(target, mirrored, flipped)
            for target, values in self.values.items()
        }
        if self.teachings is not None:
            ends = np.cumsum([len(scale) for scale in self.scales.values()])[:-1]
            taught = np.split(self.teachings.read(indices, mirrored, flipped), ends, axis=1)
            labels |= {f"{t}_teacher": x for t, x in zip(self.scales, taught, strict=True)}
        if self.features is not None:
            return {FEATURES: self.features.read(indices, mirrored, flipped)}, labels
        blur = draw_blur(len(indices), config.augment, random)
        inputs, preprocessing = self._stored(indices), self.parts[0].preprocessing
        size = preprocessing.size
        for name, x in inputs.items():
            if x.ndim == 4:
                if data.flip:
                    x[flipped] = x[flipped, ::-1]
                if data.rotation:
                    x = turned(x, random.uniform(-data.rotation, data.rotation, len(x)))
                inputs[name] = augment(x, size, mirrored, blur, config.augment, random)
                if strength := config.augment.camera:
                    inputs[name] = imitated(inputs[name], strength, preprocessing, random)
        return inputs, labels

    def _stored(self, indices: np.ndarray) -> Batch:
        labelled, *others = self.parts
        beyond = indices >= len(labelled)
        inputs = labelled.read(np.where(beyond, 0, indices))
        for part in others:
            for name, x in part.read(indices[beyond] - len(labelled)).items():
                inputs[name][beyond] = x
        return inputs

    def dataset(self, first_step: int, context: Any) -> tf.data.Dataset:
        """For one worker: the batches of its replicas in turn, from `first_step` on."""
        local = context.num_replicas_in_sync // context.num_input_pipelines
        last = 2**40 if self.config.trainer.minutes else self.steps
        return self.at(tf.data.Dataset.range(first_step * local, last * local), context)

    def at(self, numbers: tf.data.Dataset, context: Any) -> tf.data.Dataset:
        """The batches with these numbers, which count one worker's replicas within each step."""
        replicas = context.num_replicas_in_sync
        local = replicas // context.num_input_pipelines
        first_replica = context.input_pipeline_id * local
        example = self.read(0)
        size = None if self.batch_size % replicas else self.batch_size // replicas
        flat = tf.nest.flatten(example)
        layers = resampling_layers(self.config.augment, self.config.trainer.seed + first_replica)

        def read(number: np.ndarray) -> list[np.ndarray]:
            step, replica = divmod(int(number), local)
            return tf.nest.flatten(self.read(step, first_replica + replica, replicas))

        @tf.autograph.experimental.do_not_convert
        def load(number: tf.Tensor) -> Any:
            arrays = tf.numpy_function(read, [number], [array.dtype for array in flat])
            shaped = [
                tf.ensure_shape(tensor, (size, *array.shape[1:]))
                for tensor, array in zip(arrays, flat, strict=True)
            ]
            return tf.nest.pack_sequence_as(example, shaped)

        @tf.autograph.experimental.do_not_convert
        def resample(inputs: Any, labels: Any) -> Any:
            for layer in layers:
                inputs["image"] = layer(inputs["image"])
            return inputs, labels

        # With small images, more threads would spend their time passing Python's lock around.
        readers = min(THREADS, math.prod(self.parts[0].preprocessing.size) // _PIXELS_A_READER)
        batches = numbers.map(load, num_parallel_calls=readers if readers > 1 else None)
        if layers and self.features is None:
            batches = batches.map(resample, num_parallel_calls=THREADS)
        return batches.prefetch(2 * local)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self.config.trainer.seed, 0, epoch])
        return random.permutation(sum(map(len, self.parts)))
