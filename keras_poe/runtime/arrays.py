"""A model's inputs as a dict of arrays: checked, and in batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]
BATCH_SIZE = 32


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


def joined(results: Iterable[Mapping[str, Any]], keys: Iterable[str] | None = None) -> Arrays:
    """The outputs of several batches together: all of them, or those in `keys`."""
    parts = [{key: np.asarray(result[key]) for key in keys or result} for result in results]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
