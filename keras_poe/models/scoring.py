"""Routes an `OrdinalRegressor`'s outputs to its metrics."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_poe.losses.base import example_weights
from keras_poe.metrics import MeanAbsoluteError, RankedProbabilityScore
from keras_poe.metrics.joint import JointMetric
from keras_poe.models import outputs
from keras_poe.models.objective import for_each_target
from keras_poe.scale import Scale
from keras_poe.tensors import Tensor


@dataclasses.dataclass
class _Route:
    metric: keras.metrics.Metric
    targets: tuple[str, ...]
    weighted: bool


class Scoring:
    """Each target's MAE, and the metrics given to `compile`, named `<target>_<metric>`."""

    def __init__(self, scales: Mapping[str, Scale], metrics: Any, weighted_metrics: Any) -> None:
        self.routes: list[_Route] = []
        self._add(metrics, scales, weighted=False)
        self._add(weighted_metrics, scales, weighted=True)
        given, self.routes = self.routes, []
        for target, scale in scales.items():
            if not any(r.metric.name == f"{target}_mae" for r in given):
                self._route(MeanAbsoluteError(scale), target, weighted=False)
        self.routes += given

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return [route.metric for route in self.routes]

    def arguments(
        self, labels: dict[str, Tensor], predictions: dict[str, Tensor], sample_weight: Any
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
            weights.append(example_weights(given.get(first) if route.weighted else None, true[-1]))
        return true, predicted, weights

    def _add(self, given: Any, scales: Mapping[str, Scale], weighted: bool) -> None:
        if isinstance(given, Mapping):
            for target, metrics in for_each_target("metrics", given, scales).items():
                for metric in keras.tree.flatten(metrics):
                    self._route(_as_metric(metric), target, weighted)
            return
        for metric in map(_as_metric, keras.tree.flatten(given or [])):
            if isinstance(metric, JointMetric):
                targets = metric.targets or tuple(scales)
                for_each_target(metric.name, dict.fromkeys(targets), scales)
                self.routes.append(_Route(metric, targets, weighted))
                continue
            # A metric with a scale is for the targets on that scale; any other is for all.
            own = [t for t, scale in scales.items() if getattr(metric, "scale", scale) == scale]
            if not own:
                raise ValueError(f"The scale of metric `{metric.name}` is that of no target.")
            for target in own:
                copy = metric if len(own) == 1 else metric.from_config(metric.get_config())
                self._route(copy, target, weighted)

    def _route(self, metric: keras.metrics.Metric, target: str, weighted: bool) -> None:
        if not metric.name.startswith(f"{target}_"):
            metric.name = f"{target}_{metric.name}"
        self.routes.append(_Route(metric, (target,), weighted))


def _as_metric(identifier: Any) -> keras.metrics.Metric:
    metric = keras.metrics.get(identifier)
    if not isinstance(metric, keras.metrics.Metric):
        metric = keras.metrics.MeanMetricWrapper(metric, name=getattr(metric, "__name__", "metric"))
    if isinstance(identifier, str):
        metric.name = identifier
    return metric
