"""Labels in every form that `fit` takes: checked, and with names turned into ranks."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.scale import Scale
from keras_poe.tensors import take


def by_target(labels: Any, scales: Mapping[str, Scale]) -> dict[str, Any]:
    """Labels as a dict. It may hold more than the targets."""
    names = list(scales)
    if hasattr(labels, "columns"):  # A DataFrame.
        one_column = len(names) == 1 == len(labels.columns)
        labels = labels.to_numpy() if one_column else {n: labels[n] for n in names if n in labels}
    if isinstance(labels, Mapping):
        if missing := [name for name in names if name not in labels]:
            raise ValueError(f"The labels lack {missing}. Received: labels for {list(labels)}")
        return dict(labels)
    if labels is None or len(names) > 1:
        raise ValueError(
            f"Expected labels as a dict with the keys {names}. Received: {type(labels).__name__}"
        )
    return {names[0]: labels}


def encode(labels: Any, scales: Mapping[str, Scale]) -> Any:
    """Labels as checked float32 vectors; a dict unless they came as a bare array."""
    given = by_target(labels, scales)
    for name, scale in scales.items():
        check = scale.encode_tensor if tf.is_tensor(given[name]) else scale.encode
        given[name] = check(given[name], name)
    return given if isinstance(labels, Mapping) or len(given) > 1 else given[next(iter(scales))]


def class_weigher(
    class_weight: Mapping[Any, float], scales: Mapping[str, Scale]
) -> Callable[..., Any]:
    """Turns encoded labels into sample weights. Keras would round the levels to integers."""
    if len(scales) > 1:
        raise ValueError(
            "`class_weight` serves one target. For several, use `Head(class_weights=...)`."
        )
    ((target, scale),) = scales.items()
    table = np.ones(len(scale), "float32")
    levels = scale.encode(np.array(list(class_weight), dtype=object), "class_weight")
    table[scale.rank(levels)] = list(class_weight.values())

    def weigh(labels: Any, sample_weight: Any = None) -> Any:
        if sample_weight is not None:
            raise ValueError("Pass `class_weight` or sample weights, not both.")
        return take(table, scale.rank(by_target(labels, scales)[target]))

    return weigh


def encode_data(
    x: Any, y: Any, scales: Mapping[str, Scale], weigh: Callable[..., Any] | None = None
) -> tuple[Any, Any]:
    """The `x` and `y` of `fit`. Streams are checked, and weighed, before the step and its XLA."""

    def encode_batch(inputs: Any, labels: Any = None, *weights: Any) -> tuple[Any, ...]:
        labels = encode(labels, scales)
        return inputs, labels, *(weights if weigh is None else [weigh(labels, *weights)])

    return _map_batches(x, encode_batch), None if y is None else encode(y, scales)


def without_labels(x: Any) -> Any:
    """The `x` of `predict`. Keras and XLA fail on labels that are names, even unused ones."""
    return _map_batches(x, lambda inputs, *_: (inputs,))


def _map_batches(x: Any, function: Callable[..., Any]) -> Any:
    """A stream with `function(inputs, labels, weights)` applied to each batch; arrays unchanged."""
    if isinstance(x, tf.data.Dataset):
        return x.map(tf.autograph.experimental.do_not_convert(function))
    if isinstance(x, keras.utils.PyDataset):
        return _MappedPyDataset(x, function)
    if inspect.isgenerator(x):
        return (function(*_parts(batch)) for batch in x)
    return x


def _parts(batch: Any) -> tuple[Any, ...]:
    return tuple(batch) if isinstance(batch, tuple | list) else (batch,)


def batches(x: Any, y: Any, batch_size: int) -> Iterator[tuple[Any, Any]]:
    """One pass over inputs and their labels, which stay paired even if a stream shuffles."""
    if y is not None:
        x = keras.tree.map_structure(np.asarray, x)
        sizes = sorted({len(array) for array in keras.tree.flatten((x, y))})
        if len(sizes) > 1:
            raise ValueError(f"Inputs and labels must be as many. Received: sizes {sizes}")
        for start in range(0, sizes[0], batch_size):
            rows = slice(start, start + batch_size)
            yield keras.tree.map_structure(lambda array, rows=rows: array[rows], (x, y))
        return
    if isinstance(x, tf.data.Dataset):
        endless = x.cardinality() == tf.data.INFINITE_CARDINALITY
    elif isinstance(x, keras.utils.PyDataset):
        endless = x.num_batches is None
        x = map(x.__getitem__, range(x.num_batches or 0))
    elif inspect.isgenerator(x):
        endless = False
    else:
        raise ValueError("`y` is needed, unless `x` is a dataset of inputs and labels.")
    if endless:
        raise ValueError("The dataset repeats forever. Pass one that gives each example once.")
    for batch in x:
        inputs, labels, *_ = *_parts(batch), None
        yield inputs, labels


class _MappedPyDataset(keras.utils.PyDataset):
    def __init__(self, source: keras.utils.PyDataset, function: Any) -> None:
        options = ("workers", "use_multiprocessing", "max_queue_size")
        super().__init__(**{option: getattr(source, option) for option in options})
        self.source = source
        self.function = function

    @property
    def num_batches(self) -> int | None:
        return self.source.num_batches

    def __getitem__(self, index: int) -> Any:
        return self.function(*_parts(self.source[index]))

    def on_epoch_begin(self) -> None:
        self.source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.source.on_epoch_end()
