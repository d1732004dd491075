"""Weights that give the same features, but lose less in int8.

int8 gives all of a tensor's channels one range, so a wide channel costs the others their precision.
A batch norm can widen the narrow ones, and the convolutions that read them can undo that.
"""

import collections
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from keras_poe.export.graph import Serving, Weights
from keras_poe.runtime import arrays as named
from keras_poe.tensors import Tensor

# A filter's weights share one range too, so evening the channels fully would only move the loss.
_STRENGTH = 0.5
_NARROWEST = 1e-2  # As a share of the widest channel. A quiet one may be louder on other images.
_ROUNDING = 1e-3  # As a share of the largest feature.
_BATCH_SIZE = 8  # Every layer's output is held at once.

# Is shown a layer, its inputs and its outputs.
Watcher = Callable[[Any, list[Tensor], list[Tensor]], None]


class _Group(NamedTuple):
    """The layers around some tensors whose channels can only be scaled together."""

    norms: list[layers.BatchNormalization]
    readers: list[keras.Layer]


def equalized(serving: Serving, representative: named.Arrays) -> Weights:
    """The model's weights; unchanged if a layer turns out to do more than its class says."""
    weights, first = serving.weights(), next(named.batches(representative, 1))
    if not isinstance(serving.model.backbone, keras.Function):
        return weights
    with serving.scope(weights):
        if not (groups := _groups(serving, first)):
            return weights
        peaks, before = _peaks(serving, representative), serving.features(first).numpy()
    values = {id(weight): value for weight, value in weights}
    for norms, readers in groups:
        peak = np.max([peaks[id(reader)] for reader in readers], axis=0) + 1e-12
        scale = np.maximum(peak / peak.max(), _NARROWEST) ** _STRENGTH
        for key in (id(weight) for norm in norms for weight in (norm.gamma, norm.beta)):
            values[key] = values[key] / scale
        for key in (id(reader.weights[0]) for reader in readers):
            values[key] = values[key] * scale[:, None]
    changed = [(weight, values[id(weight)]) for weight, _ in weights]
    with serving.scope(changed):
        moved = np.abs(serving.features(first) - before).max()
    return changed if moved <= _ROUNDING * np.abs(before).max() else weights


def _groups(serving: Serving, example: named.Arrays) -> list[_Group]:
    """Those whose tensors come from batch norms alone, and go to convolutions alone."""
    steps: list[tuple[Any, list[Tensor], list[Tensor]]] = []
    outputs = _watch(serving, example, lambda *step: steps.append(step))
    # None stands for whatever a scale cannot pass.
    makers: dict[int, list[Any]] = collections.defaultdict(lambda: [None])
    readers: dict[int, list[Any]] = collections.defaultdict(list, {id(x): [None] for x in outputs})
    joined: dict[int, frozenset[int]] = {}
    calls = collections.Counter(id(layer) for layer, _, _ in steps)
    for layer, sources, results in steps:
        keys, once = frozenset(map(id, sources + results)), calls[id(layer)] == 1
        if _keeps_scale(layer) and len({x.shape[-1] for x in sources + results}) == 1:
            keys = keys.union(*(joined.get(key, ()) for key in keys))
            joined |= dict.fromkeys(keys, keys)
            makers[id(results[0])] = []
            continue
        for source in sources:
            readers[id(source)].append(layer if once and _reads(layer, source) else None)
        for result in results:
            makers[id(result)] = [layer if once and _scales(layer, result) else None]
    found = (
        _Group(*([x for key in sorted(keys) for x in side[key]] for side in (makers, readers)))
        for keys in dict.fromkeys(joined.get(key, frozenset([key])) for key in list(readers))
    )
    return [group for group in found if all(side and None not in side for side in group)]


def _keeps_scale(layer: Any) -> bool:
    """Whether scaling a channel of all its inputs scales that of its output alike."""
    if isinstance(layer, layers.ReLU):
        return layer.max_value is None and not layer.threshold
    if isinstance(layer, layers.Activation):
        return layer.activation is keras.activations.relu
    return isinstance(layer, layers.Add | layers.ZeroPadding2D | layers.MaxPooling2D)


def _reads(layer: Any, source: Tensor) -> bool:
    convolves = isinstance(layer, layers.Conv2D | layers.DepthwiseConv2D)
    return convolves and layer.weights[0].shape[2:3] == tuple(source.shape[-1:])


def _scales(layer: Any, result: Tensor) -> bool:
    has_both = isinstance(layer, layers.BatchNormalization) and layer.scale and layer.center
    return has_both and layer.axis in (-1, len(result.shape) - 1)


def _peaks(serving: Serving, examples: named.Arrays) -> dict[int, np.ndarray]:
    """By convolution, the largest size of each channel that it reads."""
    peaks: dict[int, np.ndarray] = {}

    def note(layer: Any, sources: list[Tensor], _: list[Tensor]) -> None:
        if sources and _reads(layer, sources[0]):
            peak = np.abs(sources[0]).max(axis=(0, 1, 2))
            peaks[id(layer)] = np.maximum(peaks.get(id(layer), peak), peak)

    for batch in named.batches(examples, _BATCH_SIZE):
        _watch(serving, batch, note)
    return peaks


def _watch(serving: Serving, batch: named.Arrays, watcher: Watcher) -> list[Tensor]:
    """Runs the backbone layer by layer, through the models within it, and gives its outputs."""

    def step(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(layer, keras.Function):
            inputs = layer._standardize_inputs(args[0])
            return layer._run_through_graph(inputs, lambda x: functools.partial(step, x))
        result = layer(*args, **kwargs)
        watcher(layer, _tensors((args, kwargs)), _tensors(result))
        return result

    return _tensors(step(serving.model.backbone, serving.inputs.for_backbone(batch)))


def _tensors(structure: Any) -> list[Tensor]:
    return [x for x in keras.tree.flatten(structure) if tf.is_tensor(x)]
