"""Routes an `OrdinalRegressor`'s outputs to its metrics."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_poe.losses.base import example_weights
from keras_poe.metrics import RankedProbabilityScore, ordinal
from keras_poe.metrics.base import ScaleMetric
from keras_poe.metrics.joint import JointMetric
from keras_poe.models.objective import for_each_target
from keras_poe.runtime import outputs
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor

_BY_NAME = {
    kind.default_name: kind
    for kind in vars(ordinal).values()
    if isinstance(kind, type) and issubclass(kind, ScaleMetric) and kind is not ScaleMetric
}


@dataclasses.dataclass
class _Route:
    metric: keras.metrics.Metric
    name: str
    targets: tuple[str, ...]
    weighted: bool


class _Logged(keras.metrics.Metric):
    """A metric under its logged name. The user's object, which may be reused, keeps its own."""

    def __init__(self, metric: keras.metrics.Metric, name: str) -> None:
        super().__init__(name="logged")
        self.metric = metric
        self.name = name  # Set afterwards: a target's name need not be a valid one.
        self._direction = getattr(metric, "_direction", None)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        self.metric.update_state(y_true, y_pred, sample_weight=sample_weight)

    def result(self) -> Any:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()


class Scoring:
    """Each target's MAE, and the metrics given to `compile`, named `<target>_<metric>`."""

    def __init__(self, scales: Mapping[str, Scale], metrics: Any, weighted_metrics: Any) -> None:
        self.routes: list[_Route] = []
        self._add(metrics, scales, weighted=False)
        self._add(weighted_metrics, scales, weighted=True)
        given, self.routes = self.routes, []
        for target, scale in scales.items():
            if not any(r.name == f"{target}_mae" for r in given):
                self._route("mae", target, scale, weighted=False)
        self.routes += given
        self.metrics = [_Logged(route.metric, route.name) for route in self.routes]

    def arguments(
        self,
        labels: dict[str, Tensor],
        known: dict[str, Tensor],
        predictions: dict[str, Tensor],
        sample_weight: Any,
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """The labels, predictions and weights for each metric in turn."""
        given = for_each_target("sample_weight", sample_weight, labels)
        true, predicted, weights = [], [], []
        for route in self.routes:
            first = route.targets[0]
            true.append(ops.stack([labels[t] for t in route.targets], axis=1))
            if isinstance(route.metric, RankedProbabilityScore):
                predicted.append(predictions[outputs.key(first, "probabilities")])
            else:
                predicted.append(ops.stack([predictions[t] for t in route.targets], axis=1))
            weight = example_weights(given.get(first) if route.weighted else None, true[-1])
            weights.append(math.prod((known[t] for t in route.targets if known), start=weight))
        return true, predicted, weights

    def _add(self, given: Any, scales: Mapping[str, Scale], weighted: bool) -> None:
        if isinstance(given, Mapping):
            for target, metrics in for_each_target("metrics", given, scales).items():
                for metric in keras.tree.flatten(metrics):
                    self._route(metric, target, scales[target], weighted)
            return
        for metric in keras.tree.flatten(given or []):
            if isinstance(metric, JointMetric):
                targets = metric.targets or tuple(scales)
                for_each_target(metric.name, dict.fromkeys(targets), scales)
                self._append(metric, targets, "", weighted)
                continue
            # A metric with a scale is for the targets on that scale; any other is for all.
            own = [t for t, scale in scales.items() if getattr(metric, "scale", scale) == scale]
            if not own:
                raise ValueError(f"The scale of metric `{metric.name}` is that of no target.")
            for target in own:
                self._route(metric, target, scales[target], weighted)

    def _route(self, identifier: Any, target: str, scale: Scale, weighted: bool) -> None:
        self._append(_as_metric(identifier, scale), (target,), f"{target}_", weighted)

    def _append(
        self, metric: keras.metrics.Metric, targets: tuple[str, ...], prefix: str, weighted: bool
    ) -> None:
        if any(metric is route.metric for route in self.routes):
            metric = metric.from_config(metric.get_config())
        taken = [route.name for route in self.routes]
        if weighted and prefix + metric.name in taken:
            prefix += "weighted_"
        name = outputs.unused(prefix + metric.name, taken)
        self.routes.append(_Route(metric, name, targets, weighted))


def _as_metric(identifier: Any, scale: Scale) -> keras.metrics.Metric:
    if isinstance(identifier, str) and identifier in _BY_NAME:
        return _BY_NAME[identifier](scale)
    metric = keras.metrics.get(identifier)
    if not isinstance(metric, keras.metrics.Metric):
        metric = keras.metrics.MeanMetricWrapper(metric, name=getattr(metric, "__name__", "metric"))
    if isinstance(identifier, str):
        metric.name = identifier
    return metric
