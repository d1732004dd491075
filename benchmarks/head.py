"""The expected loss in logit space against literal sampling: time, and gradient variance."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

import keras_poe as poe
from benchmarks.budget import BATCH_SIZE
from benchmarks.common import Row, Setup, median_seconds

_FEATURES = 4096
_CASES = (("regression", 62), ("ranking", 62), ("classification", 8), ("classification", 62))


def head_and_loss(setup: Setup) -> list[Row]:
    rows = []
    for method, levels in _CASES:
        steps = {sampling: _step(method, levels, sampling) for sampling in ("literal", "auto")}
        # In turns, literal sampling would leave the other with cold caches.
        times = {name: median_seconds({name: step}, 20)[name] for name, step in steps.items()}
        variances = {name: _gradient_variance(step) for name, step in steps.items()}
        rows.append(
            {
                "Head": f"{method}, {levels} levels",
                "Literal, ms": 1e3 * times["literal"],
                "Logit space, ms": 1e3 * times["auto"],
                "Times faster": times["literal"] / times["auto"],
                "Gradient variance, ratio": variances["auto"] / variances["literal"],
            }
        )
    return rows


def _step(method: str, levels: int, sampling: str) -> Callable[[], list[tf.Tensor]]:
    """Forward and backward, to the embedding and the head's weights."""
    random, scale = np.random.default_rng(0), poe.Scale.range(0, levels - 1)
    head = poe.Head(method, objective="expected", sampling=sampling, soft_labels=None)
    layer, (_, loss) = head.make_layer(scale), head.make_losses(scale)["loss"]
    embedding = tf.Variable(random.normal(0, 0.5, (BATCH_SIZE, 2, _FEATURES)), dtype="float32")
    labels = tf.Variable(random.integers(levels, size=BATCH_SIZE))
    layer.build(embedding.shape)
    layer.kernel.assign(random.normal(0, _FEATURES**-0.5, layer.kernel.shape))

    def step() -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            value = loss(labels, layer(tf.identity(embedding), training=True))
        return tape.gradient(value, [embedding, layer.kernel.value])

    return tf.function(step, autograph=False).get_concrete_function()


def _gradient_variance(step: Callable[[], list[tf.Tensor]]) -> float:
    draws = [np.concatenate([np.ravel(gradient) for gradient in step()]) for _ in range(30)]
    return float(np.var(draws, axis=0).sum())
