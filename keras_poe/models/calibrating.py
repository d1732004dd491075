"""The one routine that runs a model over held-out examples and fits its calibration."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from keras_poe.calibration import Calibration, examples_to_cover
from keras_poe.models.objective import for_each_target
from keras_poe.runtime import arrays, outputs


class HeldOut(NamedTuple):
    """One target's logits and values, for the examples that have its label."""

    logits: np.ndarray
    values: np.ndarray


def collect(
    model: Any,
    batches: Iterable[tuple[Any, Mapping[str, Any]]],
    run: Callable[[Any], Mapping[str, Any]] | None = None,
) -> dict[str, HeldOut]:
    """By target. Batches hold inputs and values, NaN where missing. `run` stands in for `model`."""
    check_weights(model, "calibrate")
    keys = {target: outputs.key(target, "logits") for target in model.targets}
    rows = []
    for inputs, values in batches:
        result = (run or model.run_batch)(inputs)
        rows.append({key: result[key] for key in keys.values()} | {t: values[t] for t in keys})
    if not rows:
        raise ValueError("The calibration data gave no examples. Was its iterator used up?")
    whole = arrays.joined(rows)
    known = {target: ~np.isnan(whole[target]) for target in keys}
    return {t: HeldOut(whole[key][known[t]], whole[t][known[t]]) for t, key in keys.items()}


def fit(
    model: Any, held_out: Mapping[str, HeldOut], coverage: Any, tolerable_error: Any
) -> dict[str, Calibration]:
    """The calibration of each target in `held_out`, as the model would store it.

    `coverage` and `tolerable_error` are each one value, or one by target.
    """
    coverages = for_each_target("coverage", coverage, model.scales)
    tolerable = for_each_target("tolerable_error", tolerable_error, model.scales)
    found: dict[str, Any] = {}
    for target, (logits, values) in held_out.items():
        examples_to_cover(len(values), coverages[target], target)
        fitted = model.decoder(target).fit_calibration(
            logits, values, coverages[target], tolerable.get(target)
        )
        found[target] = Calibration.from_vector(fitted.to_vector())
    return found


def check_weights(model: Any, action: str) -> None:
    """A ReLU can turn NaN into 0, so ruined weights may give outputs that look sound."""
    for weight in model.weights:
        if not np.isfinite(weight.numpy()).all():
            raise ValueError(
                f"Cannot {action}: the weight {weight.path} is not finite. Training diverged, or "
                "an input held NaN. Mend that, and train again from fresh weights."
            )
