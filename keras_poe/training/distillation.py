"""Learning from trained teachers, and restarting similar filters between rounds of it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe import links
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.models import OrdinalRegressor
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor
from keras_poe.training.features import Cache


class Teachers:
    """Trained models that label each augmented batch, of which each step draws one.

    With `trainer.distillation.cache`, they label each plain image once, together.
    """

    def __init__(self, config: ExperimentConfig, student: OrdinalRegressor) -> None:
        self.config, strategy = config, student.distribute_strategy
        folders = config.trainer.distillation.teachers
        self.each = [_teaching(Path(folder).expanduser(), student) for folder in folders]
        self.functions = [
            tf.function(lambda x, teach=teach: strategy.run(teach, args=(x,)), autograph=False)
            for teach in self.each
            if not config.trainer.distillation.cache
        ]

    def labels(self, inputs: Any, step: int) -> dict[str, Tensor]:
        if not self.functions:
            return {}
        random = np.random.default_rng([self.config.trainer.seed, 2, step])
        return self.functions[random.integers(len(self.functions))](inputs)

    def cached(self, parts: Sequence[Examples]) -> Cache | None:
        """The teachers' mean probabilities, one target's after another's."""
        if self.functions or not self.each:
            return None

        def mean(inputs: dict[str, Tensor]) -> Tensor:
            answers = [tf.concat(list(teach(inputs).values()), axis=1) for teach in self.each]
            return tf.add_n(answers) / len(answers)

        return Cache(mean, parts, self.config.data, "Teaching")


def _teaching(folder: Path, student: OrdinalRegressor) -> Any:
    teacher = RunFolder(folder).load_model()
    shapes = {name: x.shape for name, x in teacher.backbone.input.items()}
    lacking = [f"target `{t}`" for t in student.targets if t not in teacher.scales]
    extra = [f"input `{name}`" for name in shapes if name not in student.backbone.input]
    renamed = [
        f"grades of `{t}`"
        for t, scale in student.scales.items()
        if t in teacher.scales and scale.names != teacher.scales[t].names
    ]
    if unshared := lacking + extra + renamed:
        raise UserError(f"The teacher in {folder} and this model differ in: {', '.join(unshared)}.")

    def teach(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        result = teacher({name: _resized(inputs[name], shape) for name, shape in shapes.items()})
        return {
            f"{t}_teacher": _on_scale(result[f"{t}_probabilities"], teacher.scales[t], scale)
            for t, scale in student.scales.items()
        }

    return teach


def _resized(x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    same = tuple(x.shape[1:]) == tuple(shape[1:])
    return x if same else tf.image.resize(x, shape[1:3], antialias=True)


def _on_scale(probabilities: Tensor, source: Scale, target: Scale) -> Tensor:
    """A distribution over one scale's levels, moved to another's."""
    if source == target:
        return probabilities
    width = np.maximum(source.upper_bounds - source.lower_bounds, source.slack)[:, None]
    above = np.clip(
        (source.upper_bounds[:, None] - target.thresholds + (source.origin - target.origin))
        / width,
        0,
        1,
    )
    return links.differences(tf.matmul(probabilities, above.astype("float32")))


def restart_similar_filters(layer: keras.Layer, share: float, random: np.random.Generator) -> None:
    """Gives new weights to each convolution's filters that are most like another of its filters.

    The new filters are orthogonal to each other, and as large as the kept ones are on average.
    """
    for inner in getattr(layer, "layers", []):
        restart_similar_filters(inner, share, random)
    if not isinstance(layer, keras.layers.Conv2D):
        return
    kernel = layer.kernel.numpy()
    filters = kernel.reshape(-1, kernel.shape[-1]).copy()
    count = min(int(share * filters.shape[1]), filters.shape[0], filters.shape[1] - 1)
    if not count:
        return
    norms = np.linalg.norm(filters, axis=0) + 1e-12
    # Compared with earlier filters only, so that one of each similar pair stays.
    likeness = np.triu(np.abs(filters.T @ filters) / np.outer(norms, norms), k=1).max(axis=0)
    restarted = np.argsort(likeness, kind="stable")[-count:]
    orthogonal = np.linalg.qr(random.normal(size=(filters.shape[0], count)))[0]
    filters[:, restarted] = orthogonal * np.delete(norms, restarted).mean()
    layer.kernel.assign(filters.reshape(kernel.shape))
