"""The names, shapes and types of an export's inputs, which follow from the examples."""

import dataclasses
import keyword
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.tensors import Tensor

Arrays = dict[str, np.ndarray]
BATCH_SIZE = 32


@dataclasses.dataclass(frozen=True)
class Inputs:
    """`specs` are the file's inputs; `structure` holds their names as the backbone nests them."""

    specs: dict[str, tf.TensorSpec]
    structure: Any

    @classmethod
    def of(cls, backbone: keras.Layer, examples: Any) -> "Inputs":
        structure = _structure(backbone, examples)
        specs = {}
        for name, array in by_name(examples, keras.tree.flatten(structure), "examples").items():
            raw = _is_image(array) and array.dtype.kind in "iu"
            dtype = array.dtype if raw else "float32"
            specs[name] = tf.TensorSpec((None, *array.shape[1:]), dtype)
        return cls(specs, structure)

    def with_identifiers(self) -> "Inputs":
        """The same inputs under names that a SavedModel can take, which are Python's."""
        names: dict[str, str] = {}
        for name in self.specs:
            new = re.sub(r"^(?![A-Za-z])", "input_", re.sub(r"\W", "_", name, flags=re.ASCII))
            while keyword.iskeyword(new) or new.lower() in map(str.lower, names.values()):
                new += "_"
            names[name] = new
        specs = {names[k]: tf.TensorSpec.from_spec(v, names[k]) for k, v in self.specs.items()}
        return Inputs(specs, keras.tree.map_structure(names.get, self.structure))

    def arrays(self, given: Any, argument: str) -> Arrays:
        """`given`, checked and in the file's types."""
        return conform(given, self.describe(), argument)

    def for_backbone(self, named: Mapping[str, Tensor]) -> Any:
        return keras.tree.map_structure(lambda key: tf.cast(named[key], "float32"), self.structure)

    def describe(self) -> dict[str, dict[str, Any]]:
        return {
            name: {"shape": spec.shape.as_list(), "dtype": spec.dtype.name}
            for name, spec in self.specs.items()
        }


def by_name(given: Any, names: Sequence[str], argument: str) -> Arrays:
    """An array, a list of arrays or a dict, as a dict with just these names."""
    if not isinstance(given, Mapping):
        listed = [given] if len(names) == 1 else given
        if not isinstance(listed, list | tuple) or len(listed) != len(names):
            raise ValueError(
                f"`{argument}` must be a dict with the keys {list(names)}. "
                f"Received: {type(given).__name__}"
            )
        given = dict(zip(names, listed, strict=True))
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"`{argument}` lacks the inputs {missing}. Received: keys {list(given)}")
    arrays = {name: np.asarray(given[name]) for name in names}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not array.ndim or not len(array):
            raise ValueError(
                f"`{name}` in `{argument}` must be an array of numbers with at least one example. "
                f"Received: shape={array.shape}, dtype={array.dtype}"
            )
    if len(sizes := {len(array) for array in arrays.values()}) != 1:
        raise ValueError(f"The inputs in `{argument}` must be as many. Received: {sorted(sizes)}")
    return arrays


def conform(given: Any, described: Mapping[str, Mapping[str, Any]], argument: str) -> Arrays:
    """Inputs with the described shapes and types. Pixels are never rounded or wrapped."""
    arrays = by_name(given, list(described), argument)
    for name, array in arrays.items():
        shape, dtype = described[name]["shape"][1:], np.dtype(described[name]["dtype"])
        if list(array.shape[1:]) != shape:
            raise ValueError(
                f"`{name}` in `{argument}` must have shape {(None, *shape)}. "
                f"Received: shape={array.shape}"
            )
        if dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"`{name}` in `{argument}` has values that are not finite.")
        arrays[name] = np.ascontiguousarray(array, dtype)
        if dtype.kind != "f" and array.dtype != dtype and (arrays[name] != array).any():
            raise ValueError(
                f"`{name}` in `{argument}` must be raw {dtype} pixels. Received: {array.dtype} "
                f"values from {array.min():g} to {array.max():g}"
            )
    return arrays


def count(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def batches(arrays: Arrays, size: int = BATCH_SIZE) -> Iterator[Arrays]:
    for start in range(0, count(arrays), size):
        yield {name: array[start : start + size] for name, array in arrays.items()}


def _structure(backbone: keras.Layer, examples: Any) -> Any:
    """The inputs' names: a dict's keys, a list's `Input` names, or else `image` or `inputs`."""
    tensors = getattr(backbone, "inputs", None)
    if not tensors:  # A subclassed model declares none.
        if isinstance(examples, Mapping):
            return {name: name for name in examples}
        if isinstance(examples, list | tuple):
            return [f"inputs_{index}" for index in range(len(examples))]
    declared = getattr(backbone, "input", None) if tensors else None
    bare = not isinstance(examples, Mapping)
    if isinstance(declared, Mapping):
        image = bare and len(declared) == 1 and _is_image(examples)
        return {key: "image" if image else key for key in declared}
    if tensors and len(tensors) > 1:
        return [tensor.name for tensor in tensors]
    if bare:
        name = "image" if _is_image(examples) else "inputs"
    else:
        name = tensors[0].name if tensors and len(examples) != 1 else next(iter(examples))
    return [name] if isinstance(declared, list | tuple) else name


def _is_image(array: Any) -> bool:
    shape = np.shape(array)
    return len(shape) == 4 and shape[-1] in (1, 3)
