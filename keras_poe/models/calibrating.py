"""The one routine that runs a model over held-out examples and fits its calibration."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_poe import references, risk
from keras_poe.calibration import Calibration
from keras_poe.decisions import Decision
from keras_poe.intervals import examples_to_cover
from keras_poe.models import sampling, surveying
from keras_poe.models.objective import for_each_target
from keras_poe.runtime import arrays, outputs

Batches = Iterable[tuple[Any, Mapping[str, Any]]]  # Inputs, and values with NaN where missing.
_DESCRIBED = 1024


class HeldOut(NamedTuple):
    """Every example's logits and values by target; and a sample, as `Familiarity` describes it."""

    logits: dict[str, np.ndarray]
    values: dict[str, np.ndarray]
    rows: np.ndarray
    descriptions: np.ndarray
    vectors: np.ndarray


@dataclasses.dataclass(frozen=True)
class Promises:
    """The arguments of `OrdinalRegressor.calibrate`. The first three may be given by target."""

    coverage: Any
    tolerable_error: Any = None
    coverage_by: Any = "label"
    subjects: Any = None
    decisions: Sequence[Decision] = ()


def surveyed(model: Any, batches: Batches) -> Batches:
    """`batches`, after a model that `fit` did not finish has been surveyed on the first few."""
    check_weights(model, "calibrate")
    if model.built and model.familiarity.known:
        return batches
    first, batches = itertools.tee(batches)
    if (inputs := sampling.of_batches(inputs for inputs, _ in first)) is not None:
        model.run_batch(keras.tree.map_structure(lambda x: x[:1], inputs))  # Builds it.
        surveying.survey(model, inputs)
    return batches


def collect(
    model: Any, batches: Batches, run: Callable[[Any], Mapping[str, Any]] | None = None
) -> HeldOut:
    """`run` stands in for `model`."""
    keys = {target: outputs.key(target, "logits") for target in model.targets}
    rows, sample = [], sampling.Reservoir(_DESCRIBED)
    for inputs, values in batches:
        result = (run or model.run_batch)(inputs)
        rows.append({key: result[key] for key in keys.values()} | {t: values[t] for t in keys})
        means = model.mean_embedding(result[model.embedding_key])
        described = model.familiarity.describe(means, model.raw_inputs(inputs))
        sample.add([sample.seen + np.arange(len(means)), *described])
    if sample.rows is None:
        raise ValueError("The calibration data gave no examples. Was its iterator used up?")
    whole = arrays.joined(rows)
    return HeldOut(
        {t: whole[key] for t, key in keys.items()}, {t: whole[t] for t in keys}, *sample.rows
    )


def fit(model: Any, held_out: HeldOut, promises: Promises, target: str) -> Calibration:
    """One target's calibration, from the examples that have its label."""
    coverage, tolerable_error, coverage_by = (
        for_each_target(name, getattr(promises, name), model.scales).get(target)
        for name in ("coverage", "tolerable_error", "coverage_by")
    )
    known = ~np.isnan(values := held_out.values[target])
    examples_to_cover(int(known.sum()), coverage, target)  # type: ignore[arg-type]
    groups: Any = coverage_by
    return model.decoder(target).fit_calibration(
        held_out.logits[target][known],
        values[known],
        coverage,
        tolerable_error,
        np.asarray(groups)[known] if np.shape(groups) == known.shape else groups,
        risk.numbered(promises.subjects, len(known))[known],
        [decision for decision in promises.decisions if decision.target == target],
    )


def familiar(model: Any, held_out: HeldOut, subjects: Any) -> references.Known | None:
    """What the model finds familiar, with the held-out examples added."""
    if (known := model.familiarity.known) is None or len(held_out.rows) < surveying.MIN_EXAMPLES:
        return known
    count = len(next(iter(held_out.values.values())))
    described = (
        held_out.descriptions,
        held_out.vectors,
        risk.numbered(subjects, count)[held_out.rows],
    )
    return references.with_calibration(known, *described, model.familiarity.layout)


def check_weights(model: Any, action: str) -> None:
    """A ReLU can turn NaN into 0, so ruined weights may give outputs that look sound."""
    for weight in model.weights:
        if not np.isfinite(weight.numpy()).all():
            raise ValueError(
                f"Cannot {action}: the weight {weight.path} is not finite. Training diverged, or "
                "an input held NaN. Mend that, and train again from fresh weights."
            )
