"""A sample of the inputs that a model is given, in whichever form."""

import collections
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

SIZE = 512
_SCANNED = 4 * SIZE  # Examples of a stream.


class Reservoir:
    """Keeps `size` rows at random, of all the batches that it is given."""

    def __init__(self, size: int = SIZE) -> None:
        self.size, self.rows, self.seen = size, None, 0
        self._keys, self._random = np.zeros(0), np.random.default_rng(0)

    def add(self, batch: Any) -> None:
        batch = keras.tree.map_structure(np.asarray, batch)
        count = len(keras.tree.flatten(batch)[0])
        keys = np.append(self._keys, self._random.random(count))
        kept = np.sort(np.argsort(keys)[: self.size])
        old, new = kept[kept < len(self._keys)], kept[kept >= len(self._keys)] - len(self._keys)
        if self.rows is None:
            self.rows = keras.tree.map_structure(lambda x: x[new], batch)
        else:
            joined = lambda x, y: np.concatenate([x[old], y[new]])  # noqa: E731
            self.rows = keras.tree.map_structure(joined, self.rows, batch)
        self._keys, self.seen = keys[kept], self.seen + count


def of_batches(batches: Iterable[Any]) -> Any:
    """Inputs from the first few thousand examples; `None` if they are none, or differ in shape."""
    reservoir = Reservoir()
    for batch in batches:
        try:
            reservoir.add(batch)
        except ValueError:
            break
        if reservoir.seen >= _SCANNED:
            break
    return reservoir.rows


def watched(x: Any) -> tuple[Any, Callable[[], Any]]:
    """The `x` to give to `fit`, and a function that gives a sample of its inputs afterwards."""
    if inspect.isgenerator(x):  # It cannot be read twice.
        latest: collections.deque[Any] = collections.deque(maxlen=SIZE // 32)

        def tapped() -> Iterator[Any]:
            for batch in x:
                latest.append(batch)
                yield batch

        return tapped(), lambda: of_batches(_inputs(latest))
    if isinstance(x, tf.data.Dataset):
        return x, lambda: of_batches(_inputs(x))
    if isinstance(x, keras.utils.PyDataset):
        count = x.num_batches
        order = np.random.default_rng(0).permutation(count).tolist() if count else itertools.count()
        return x, lambda: of_batches(_inputs(map(x.__getitem__, order)))
    if all(hasattr(array, "shape") for array in keras.tree.flatten(x)):
        return x, lambda: of_batches([x])
    return x, lambda: None


def _inputs(batches: Any) -> Iterator[Any]:
    return (batch[0] for batch in batches)
