"""The names, shapes and types of an export's inputs, which follow from the examples."""

import dataclasses
import keyword
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe.runtime.arrays import Arrays, by_name, conform
from keras_poe.tensors import Tensor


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
