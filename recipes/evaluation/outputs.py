"""A model's outputs on many batches."""

from collections.abc import Iterable, Sequence

import numpy as np

import keras_poe as poe
from recipes.training.batches import Batch


def collect(
    model: poe.OrdinalRegressor, batches: Iterable[Batch], keys: Sequence[str]
) -> dict[str, np.ndarray]:
    """The outputs named in `keys`, for all batches together. Names are given as their ranks."""
    parts: dict[str, list[np.ndarray]] = {key: [] for key in keys}
    for batch in batches:
        result = model.run_batch(batch)
        for key, arrays in parts.items():
            arrays.append(result[key].numpy())
    return {key: np.concatenate(arrays) for key, arrays in parts.items()}
