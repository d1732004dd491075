"""The loss terms of a compiled `OrdinalRegressor`, each logged by name."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_poe import heads, losses, replicas
from keras_poe.losses.base import GlobalLoss, example_weights, with_draws
from keras_poe.runtime import outputs
from keras_poe.tensors import Tensor, check_not_negative


def for_each_target(argument: str, value: Any, targets: Mapping[str, Any]) -> dict[str, Any]:
    """One value for all targets, or a dict with some of them, as a dict."""
    if not isinstance(value, Mapping):
        return {} if value is None else dict.fromkeys(targets, value)
    if unknown := [name for name in value if name not in targets]:
        raise ValueError(f"`{argument}` names {unknown}, but the targets are {list(targets)}.")
    return dict(value)


class Objective:
    """Li et al. (2021), Eq. 19, and Guo et al. (2021), Eq. 2, for all of a model's targets.

    Logged terms include their weights, so they add up to `loss` less any of the backbone's.
    """

    def __init__(self, model: Any, loss: Any, loss_weights: Any, teacher_weight: float) -> None:
        check_not_negative(teacher_weight=teacher_weight)
        self.model = model
        self.teacher_weight = teacher_weight
        self.vib = losses.VIBLoss()
        self.terms = {t: model.heads[t].make_losses(scale) for t, scale in model.scales.items()}
        for target, given in for_each_target("loss", loss, model.scales).items():
            if not callable(given):
                raise ValueError(
                    "`loss` must be a loss on labels and logits, such as those in "
                    f"`keras_poe.losses`; leave it out for the head's own. Received: loss={given!r}"
                )
            self.terms[target]["loss"] = (1.0, given)
        self.target_weights = for_each_target("loss_weights", loss_weights, model.scales)

        wanted = [(t, name) for t in model.scales for name in self._names_for(t)]
        if model.embedding is not None:
            weights = {"ordinal_loss": model.ordinal_weight, "vib_loss": model.vib_weight}
            wanted += [("", name) for name, weight in weights.items() if weight]
        self.trackers: dict[tuple[str, str], keras.metrics.Mean] = {}
        for target, name in wanted:
            tracker = keras.metrics.Mean(name="term", dtype="float32")
            taken = [other.name for other in self.trackers.values()]
            # Set afterwards: a target's name need not be valid in a variable's scope.
            tracker.name = outputs.unused(f"{target}_{name}" if target else name, taken)
            self.trackers[target, name] = tracker

    def _names_for(self, target: str) -> list[str]:
        penalties = [f"{name}_loss" for name in self.model.head_layer(target).penalty_names]
        teacher = ["teacher_loss"] if self.teacher_weight else []
        return [*self.terms[target], *penalties, *teacher]

    def __call__(
        self,
        labels: dict[str, Tensor],
        known: dict[str, Tensor],
        predictions: dict[str, Tensor],
        sample_weight: Any,
    ) -> Tensor:
        """This replica's part of the loss, without the layers' own penalties."""
        model = self.model
        given = for_each_target("sample_weight", sample_weight, labels)
        weights = given | {t: x * example_weights(given.get(t), x) for t, x in known.items()}
        terms, penalties = {}, {}
        for target in model.scales:
            logits, weight = predictions[outputs.key(target, "logits")], weights.get(target)
            factor = self.target_weights.get(target, 1.0)
            for name, (term_weight, loss) in self.terms[target].items():
                # Losses from elsewhere get `(batch, 1)`, which cannot broadcast by accident.
                value = _call(loss, labels[target][:, None], logits, weight)
                terms[target, name] = factor * term_weight * value
            if self.teacher_weight and f"{target}_teacher" in labels:
                teacher = labels[f"{target}_teacher"]
                value = self._teacher_loss(target, teacher, logits, given.get(target))
                terms[target, "teacher_loss"] = factor * self.teacher_weight * value
            for name, value in model.head_layer(target).penalties().items():
                penalties[target, f"{name}_loss"] = value / replicas.count()
        if model.embedding is not None:
            terms |= self._embedding_terms(labels, predictions[model.embedding_key], weights)
        size = ops.shape(logits)[0]
        for term, value in (terms | penalties).items():
            self.trackers[term].update_state(value * replicas.count(), sample_weight=size)
        return sum(terms.values())

    def _embedding_terms(
        self, labels: dict[str, Tensor], embedding: Tensor, weights: dict[str, Tensor]
    ) -> dict[tuple[str, str], Tensor]:
        model, terms = self.model, {}
        each = [example_weights(weights.get(target), embedding) for target in model.scales]
        weight = sum(each) / len(each)
        if model.ordinal_weight:
            # Each target counts by its share of its own range, whatever its units.
            columns = [(labels[t] - s.low) / (s.high - s.low) for t, s in model.scales.items()]
            if len(columns) > 1:
                known = ops.stack(each, axis=1) > 0
                value = model.ordinal_loss(ops.stack(columns, axis=1), embedding, weight, known)
            else:
                value = model.ordinal_loss(labels[model.targets[0]], embedding, weight)
            terms["", "ordinal_loss"] = model.ordinal_weight * value
        if model.vib_weight:
            terms["", "vib_loss"] = model.vib_weight * self.vib(None, embedding, weight)
        return terms

    def _teacher_loss(self, target: str, teacher: Tensor, logits: Tensor, weight: Tensor) -> Tensor:
        scale, link = self.model.scales[target], self.model.heads[target].link
        if tuple(np.shape(teacher)[1:]) != (len(scale),):
            raise ValueError(
                f"`{target}_teacher` must hold probabilities of shape (n, {len(scale)}). "
                f"Received: shape={np.shape(teacher)}"
            )
        by_threshold = isinstance(self.terms[target]["loss"][1], losses.OrdinalCrossentropy)
        kind = losses.OrdinalCrossentropy if by_threshold else losses.ClassCrossentropy
        loss = kind(scale, link)

        def against(distribution: Tensor, logits: Tensor) -> Tensor:
            return ops.mean(loss.against(distribution, with_draws(logits)), axis=1)

        return heads.default_weight(kind, scale) * _call(against, teacher, logits, weight)


class _FunctionLoss(GlobalLoss):
    def __init__(self, function: Any) -> None:
        super().__init__(name="function")
        self.call = function


def _call(loss: Any, labels: Tensor, logits: Tensor, weight: Tensor) -> Tensor:
    loss = loss if isinstance(loss, keras.losses.Loss) else _FunctionLoss(loss)
    return loss(labels, logits, weight)
