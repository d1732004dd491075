"""The labels of `keras.utils.image_dataset_from_directory`, which number its folders by name."""

import contextlib
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe.scale import Scale, take


def on_scale(dataset: tf.data.Dataset, scale: Scale) -> tf.data.Dataset:
    """`dataset`, with the numbers of its folders replaced by the levels that they are named for."""
    source = dataset
    while source is not None and not hasattr(source, "class_names"):
        # Keras leaves the names on its own dataset, and TensorFlow has no public way back to it.
        source = getattr(source, "_input_dataset", None)
    spec = dataset.element_spec
    if source is None or not isinstance(spec, tuple) or not _are_folders(source):
        return dataset
    if not all(label.dtype == "int32" for label in tf.nest.flatten(spec[1])):
        return dataset  # They have been converted.
    names = list(source.class_names)
    values = np.array([_value(name, scale) for name in names], "float32")
    if np.array_equal(values, np.arange(len(names))):
        return dataset
    if np.isnan(values).any() and _state_their_order(names):
        return dataset
    if source is dataset and not np.isnan(values).any():
        convert = tf.autograph.experimental.do_not_convert(lambda x, y: (x, take(values, y)))
        return dataset.map(convert)
    raise ValueError(
        f"The dataset numbers its folders in the order {names}, and those numbers are not the "
        f"levels of {scale!r}. Name the folders for the levels and pass the dataset just as "
        "`image_dataset_from_directory` gives it; or give that function `class_names`, lowest "
        "first, for a scale of those names."
    )


def _are_folders(source: Any) -> bool:
    """With a list of labels, the class names are those labels, which need no change."""
    paths = getattr(source, "file_paths", None) or [""]
    return bool(source.class_names) and not set(source.class_names).isdisjoint(Path(paths[0]).parts)


def _value(name: str, scale: Scale) -> float:
    if scale.names is not None:
        folded = [grade.casefold() for grade in scale.names]
        return folded.index(name.casefold()) if name.casefold() in folded else math.nan
    with contextlib.suppress(ValueError):
        return float(scale.measure(float(name)))
    return math.nan


def _state_their_order(names: list[str]) -> bool:
    """Whether the caller chose the order, or the names are numbered from 0, as `0_none` is."""
    numbers = [[int(number) for number in re.findall(r"\d+", name)] for name in names]
    return names != sorted(names) or numbers == [[rank] for rank in range(len(names))]
