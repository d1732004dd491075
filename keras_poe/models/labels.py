"""Labels in every form that `fit` takes: checked, and with names turned into ranks."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.models import class_names
from keras_poe.scale import Scale, take
from keras_poe.tensors import as_vector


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


def encode(labels: Any, scales: Mapping[str, Scale], weights: Any = None) -> Any:
    """Labels as checked float32 vectors; a dict unless they came as a bare array.

    A label may be missing, as NaN, if `may_lack` or if its weight is 0.
    """
    given = by_target(labels, scales)
    for name, scale in scales.items():
        check = scale.encode_tensor if tf.is_tensor(given[name]) else scale.encode
        given[name] = check(
            given[name], name, may_lack(given, scales) or _unweighted(weights, name)
        )
    return given if isinstance(labels, Mapping) or len(given) > 1 else given[next(iter(scales))]


def fill_missing(
    labels: Any, scales: Mapping[str, Scale], weights: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """For a step: checked labels with a level in place of missing ones, and 1 for the others."""
    given = by_target(labels, scales)
    several, known = may_lack(given, scales), {}
    for name, scale in scales.items():
        raw, unweighted = as_vector(given[name], name, dtype=None), _unweighted(weights, name)
        given[name] = scale.encode_tensor(raw, name, several or unweighted)
        if several or weights is not None:
            # Not from the checked labels, where XLA turns a wrong one into NaN.
            absent = tf.equal(raw, "") if raw.dtype == "string" else tf.not_equal(raw, raw)
            absent &= several or unweighted
            given[name] = tf.where(absent, np.float32(scale.values[0]), given[name])
            known[name] = tf.cast(~absent, "float32")
    return given, known


def may_lack(labels: Mapping[str, Any], scales: Mapping[str, Scale]) -> bool:
    """Whether an example without a label can still teach: through another target or a teacher."""
    return len(scales) > 1 or any(f"{target}_teacher" in labels for target in scales)


def _unweighted(weights: Any, target: str) -> Any:
    weight = weights.get(target) if isinstance(weights, Mapping) else weights
    if weight is None:
        return False
    return tf.reshape(weight, (-1,)) == 0 if tf.is_tensor(weight) else np.ravel(weight) == 0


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
    x: Any,
    y: Any,
    scales: Mapping[str, Scale],
    sample_weight: Any = None,
    weigh: Callable[..., Any] | None = None,
) -> tuple[Any, Any]:
    """The `x` and `y` of `fit`. Streams are checked, and weighed, before the step and its XLA."""

    def encode_batch(inputs: Any, labels: Any = None, *weights: Any) -> tuple[Any, ...]:
        labels = encode(labels, scales, *weights)
        return inputs, labels, *(weights if weigh is None else [weigh(labels, *weights)])

    if isinstance(x, tf.data.Dataset) and len(scales) == 1:
        x = class_names.on_scale(x, *scales.values())
    y = None if y is None else encode(y, scales, sample_weight)
    if isinstance(y, Mapping):
        for name in (t for t in scales if not tf.is_tensor(y[t]) and np.isnan(y[t]).all()):
            raise ValueError(f"Every label of `{name}` is missing.")
    return _map_batches(x, encode_batch), y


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
        inputs, labels, weights, *_ = *_parts(batch), None, None
        if isinstance(weights, Mapping) and isinstance(labels, Mapping):
            labels = {t: np.where(_unweighted(weights, t), np.nan, labels[t]) for t in labels}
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
