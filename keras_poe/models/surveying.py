"""What a model learns once its weights are final: its variance, and what is familiar."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_poe import damage, references, ridge, risk
from keras_poe.runtime.arrays import BATCH_SIZE
from keras_poe.tensors import traced_here

MIN_EXAMPLES = 5
_DAMAGED = 768
_HEADS_SHARE = 0.6  # Of the log drift: how far the predictions moved, beside the embedding itself.


def survey(model: Any, inputs: Any, subjects: Any = None) -> None:
    """`inputs` are a few hundred training examples, as arrays. A ruined model is left as it is."""
    count = len(keras.tree.flatten(inputs)[0])
    run = traced_here(lambda x: model.pooled(model.features(x)))

    def features_of(rows: np.ndarray, change: Callable[[Any, int], Any] = lambda x, _: x) -> Any:
        """Every batch has one size, so that the backbone is traced once."""
        batches = np.resize(rows, (-(-len(rows) // size), size))
        parts = (keras.tree.map_structure(lambda x, own=own: x[own], inputs) for own in batches)
        return np.concatenate([run(change(x, i)) for i, x in enumerate(parts)])[: len(rows)]

    size = min(count, BATCH_SIZE)
    if count < MIN_EXAMPLES or not np.isfinite(features := features_of(np.arange(count))).all():
        return
    if model.embedding is not None and model.embedding.noise == "drift":
        random = np.random.default_rng(0)
        rows = np.resize(random.permutation(count), min(_DAMAGED, len(damage.KINDS) * count))
        moved = features_of(rows, lambda x, i: _damaged(x, i % len(damage.KINDS), random))
        _fit_drift(model, features, rows, moved)
    means = model.mean_embedding(model.embedding_of(features))
    views, vectors = map(np.asarray, model.familiarity.describe(means, model.raw_inputs(inputs)))
    layout, subjects = model.familiarity.layout, risk.numbered(subjects, count)
    model.familiarity.set_known(references.from_training(views, vectors, subjects, layout))


def _damaged(batch: Any, kind: int, random: np.random.Generator) -> Any:
    """Its images; or if it has none, its floats."""
    has_images = any(damage.is_image(x.shape) for x in keras.tree.flatten(batch))

    def change(x: np.ndarray) -> np.ndarray:
        wanted = damage.is_image(x.shape) if has_images else x.dtype.kind == "f"
        return damage.damaged(x, kind, random) if wanted else x

    return keras.tree.map_structure(change, batch)


def _fit_drift(model: Any, features: np.ndarray, rows: np.ndarray, moved: np.ndarray) -> None:
    """Regresses the log of how far each damaged example has moved on its own features."""
    model.embedding.set_drift(None)
    before, after = model.from_features(features[rows]), model.from_features(moved)
    shifts = np.square((after[model.embedding_key] - before[model.embedding_key])[:, 0]).mean(
        axis=1
    )
    # The area between the two cumulative distributions.
    areas = [
        np.square(np.abs(np.cumsum(after[key] - before[key], axis=1)).sum(axis=1))
        for key in (f"{target}_probabilities" for target in model.targets)
    ]
    logs = [np.log(x / (np.median(x) + 1e-20) + 0.01) for x in (shifts, *areas)]
    drift = (1 - _HEADS_SHARE) * logs[0] + _HEADS_SHARE * np.mean(logs[1:], axis=0)
    if not np.isfinite(drift).all():
        return
    center, variances = features.mean(axis=0), features.var(axis=0)
    gain = np.tile((variances + 0.1 * variances.mean() + 1e-12) ** -0.5, 2)

    def expanded(x: np.ndarray) -> np.ndarray:
        return np.concatenate([x - center, np.abs(x - center)], axis=1)

    weights = ridge.fit(expanded(moved) * gain, drift).weights * gain
    # A typical clean image keeps the variance that the heads were trained with.
    model.embedding.set_drift((center, weights, -np.median(expanded(features) @ weights)))
