"""The layer that says how unlike the training and calibration examples an input is."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe import references
from keras_poe.damage import is_image
from keras_poe.layers.fitted import FittedLayer
from keras_poe.references import Known, Layout, Reference
from keras_poe.tensors import Tensor

_CELL, _COLOR_CELLS = 4, 4  # The side of a cell of edges; the cells along a side for colours.


class Familiarity(FittedLayer):
    """Gives each example's strangeness, which is at most 1 for a familiar one.

    One view is the direction of the embedding. Each image adds two, which catch what a network
    has learnt to ignore: its coarse map of edges and colours, and its texture. Vectors must lie
    within a range.

    Args:
        units: The embedding's size.
        shapes: Each input's, with the batch axis.
    """

    def __init__(self, units: int, shapes: Sequence[tuple[Any, ...]], **kwargs: Any) -> None:
        super().__init__(dtype="float32", autocast=False, **kwargs)
        images = {i: shape for i, shape in enumerate(shapes) if is_image(shape)}
        vectors = {i: shape[1] for i, shape in enumerate(shapes) if len(shape) == 2 and shape[1]}
        self._images, self._vectors = tuple(images), tuple(vectors)
        # A small network's export must stay small.
        self._cells = 8 if units >= 256 else 4
        lengths = [(2 * self._cells**2 + _COLOR_CELLS**2 * x[3], 5 * x[3]) for x in images.values()]
        ends = list(itertools.accumulate(itertools.chain([0, units], *lengths)))
        self._sizes = (ends, int(np.clip(units // 16, 4, 32)), sum(vectors.values()))
        for index, array in enumerate(references.nothing(self.layout).to_arrays()):
            self.fitted_weight(f"known_{index}", *array.shape)
        self._frozen: Any = None
        self.built = True

    @property
    def layout(self) -> Layout:
        ends, axes, entries = self._sizes
        return Layout([slice(*pair) for pair in itertools.pairwise(ends)], axes, entries)

    @property
    def known(self) -> Known | None:
        """What is familiar; `None` before it is fitted, and after more training."""
        known = Known.from_arrays([weight.numpy() for weight in self.weights])
        return known if known.stretch else None

    def set_known(self, known: Known | None) -> None:
        arrays = (known or references.nothing(self.layout)).to_arrays()
        for weight, array in zip(self.weights, arrays, strict=True):
            weight.assign(array)

    def erase(self) -> None:
        """As `set_known(None)`, at the cost of one number."""
        stretch: Any = Known.from_arrays(self.weights).stretch
        stretch.assign(0.0)

    @contextlib.contextmanager
    def frozen(self, known: Known | None) -> Iterator[None]:
        """Makes calls use `known`, as constants, so that a graph holds only what that needs."""
        arrays = (known or references.nothing(self.layout)).to_arrays()
        before, self._frozen = self._frozen, Known.from_arrays(arrays)
        try:
            yield
        finally:
            self._frozen = before

    def describe(self, embedding: Tensor, inputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The descriptions, and all vector inputs together."""
        # Square roots, so that the few features which carry the label do not hide the others.
        views = [_direction(embedding * tf.math.rsqrt(tf.abs(embedding) + 1e-6))]
        views += [view for i in self._images for view in self._views_of(inputs[i])]
        vectors = [tf.cast(inputs[i], "float32") for i in self._vectors] or [embedding[:, :0]]
        return tf.concat(views, axis=1), tf.concat(vectors, axis=1)

    def call(self, embedding: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        known = self._frozen or Known.from_arrays(list(map(tf.convert_to_tensor, self.weights)))
        descriptions, vectors = self.describe(embedding, inputs)
        used = [x for x in known.references if self._frozen is None or x.limit]
        if not used:
            return tf.zeros_like(embedding[:, 0])
        strangeness = self._strangeness(descriptions, used[0])
        for reference in used[1:]:
            other = self._strangeness(descriptions, reference)
            strangeness = tf.where(reference.limit > 0, tf.minimum(strangeness, other), strangeness)
        if self._vectors:
            within = (vectors >= known.ranges[0]) & (vectors <= known.ranges[1])
            strangeness = tf.where(tf.reduce_all(within, axis=1), strangeness, references.UNBOUNDED)
        return strangeness if self._frozen else tf.where(known.stretch > 0, strangeness, 0.0)

    def _strangeness(self, descriptions: Tensor, reference: Reference) -> Tensor:
        z, squares = (descriptions - reference.mean) * reference.gain, []
        views = self.layout.views
        parts = tf.split(z, [view.stop - view.start for view in views], axis=1)
        for view, part in zip(views, parts, strict=True):
            squares.append(_squared(part) - _squared(tf.matmul(part, reference.axes[view])))
        logs = tf.math.log(tf.maximum(tf.concat(squares, axis=1), references.FLOOR))
        excess = tf.nn.relu(logs - reference.levels[0]) * (
            reference.levels[1] / (reference.limit + 1e-9)
        )
        return tf.sqrt(tf.reduce_sum(tf.square(excess), axis=1))

    def _views_of(self, image: Tensor) -> list[Tensor]:
        side, channels = _CELL * self._cells, image.shape[3]
        small = tf.image.resize(tf.cast(image, "float32"), (side + 1, side + 1))
        colors = tf.nn.avg_pool2d(small, side // _COLOR_CELLS, side // _COLOR_CELLS, "VALID")
        # Brightness, then the difference of each channel from the one before.
        opponents = np.eye(channels, k=1, dtype="float32") - np.eye(channels, dtype="float32")
        opponents[:, 0] = 1 / channels
        steps = np.array([[[0, 0], [-1, 0]], [[0, -1], [1, 1]]], "float32")  # Down, and across.
        kernel = np.einsum("ijd,co->ijcod", steps, opponents).reshape(2, 2, channels, -1)
        fine, broad = (tf.abs(tf.nn.conv2d(x, kernel, 1, "VALID")) for x in (small, colors))
        fine = tf.nn.avg_pool2d(fine, _CELL, _CELL, "VALID")
        # The edges' pattern, whatever the contrast. A flat picture has none, and stands out.
        edges = tf.reshape(fine[..., :2], (-1, 2 * self._cells**2))
        edges = _direction(tf.sqrt(edges + 1e-2 * tf.reduce_mean(edges, 1, keepdims=True)))
        flat = tf.reshape(colors, (-1, _COLOR_CELLS**2 * channels))
        level = tf.reduce_mean(tf.abs(flat), 1, keepdims=True) + 1e-6
        amounts = tf.concat([tf.reduce_mean(x, (1, 2)) for x in (fine, broad)], axis=1) / level
        cast = tf.matmul(tf.reduce_mean(colors, (1, 2)), 5 * opponents) / level
        return [edges, _direction(flat), tf.math.log(amounts + 4e-3), cast]


def _squared(x: Tensor) -> Tensor:
    return tf.reduce_sum(tf.square(x), axis=1, keepdims=True)


def _direction(x: Tensor) -> Tensor:
    return x * tf.math.rsqrt(_squared(x) + 1e-3)
