"""Comparing what a written file gives with what the Keras model gives."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from keras_poe.errors import ExportError
from keras_poe.export.graph import Serving
from keras_poe.models.trainer import STRANGENESS
from keras_poe.runtime import arrays as named
from keras_poe.runtime import outputs

# For every output of every example, as a share of the scale's range.
TOLERANCE = 1e-4
# For the mean distance between the predicted distributions, as a share of the range.
MEAN_TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "int8": 3e-2}
# How far rounding in a deep network may move logits, as a share of the largest.
_LOGIT_ROUNDING = 1e-4
_NUDGES = 64
_EDGE = 1e-2  # As a share of a limit.

Run = Callable[[named.Arrays], Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Agreement:
    """The fields of the same names in `ExportReport`."""

    difference: float
    mean_difference: float
    edge_cases: int
    num_examples: int


def compare(
    serving: Serving,
    run: Run,
    examples: named.Arrays,
    precision: str = "float32",
    backbone: Callable[[named.Arrays], Any] | None = None,
) -> Agreement:
    """Raises `ExportError` unless `run` agrees with the model, alone and in batches.

    With a quantized `backbone`, the file must match the Keras heads on that backbone's features
    as closely as a float32 file would, and lie near the whole Keras model on average.
    """
    model, keys = serving.model, serving.model.prediction_keys
    parts = [*named.batches(examples), next(named.batches(examples, 1))]
    with serving.scope(serving.weights()):  # Copies, since the model's may be on another device.
        original = named.joined(
            model(serving.inputs.for_backbone(x), training=False) for x in parts
        )
        exact = (
            original
            if backbone is None
            else named.joined(serving.results(backbone(x), x) for x in parts)
        )
    got = named.joined(map(run, parts))
    if set(got) != set(keys):
        raise _disagreement(f"its outputs are {sorted(got)}, not {sorted(keys)}")
    for key in keys:
        if not np.isfinite(original[key]).all():
            raise ExportError(f"The Keras model's `{key}` is not finite, so it was not exported.")
        if got[key].shape != exact[key].shape:
            raise _disagreement(f"`{key}` has shape {got[key].shape}, not {exact[key].shape}")

    count = named.count(examples)
    if (key := model.score_key) in keys and not np.allclose(got[key], exact[key], 10 * TOLERANCE):
        raise _disagreement(f"`{key}` differs by {np.abs(got[key] - exact[key]).max():.2g}")
    difference = mean_difference = 0.0
    on_edge = _check_flags(serving, got, exact)
    if model.familiar_key in keys:  # What follows from it is checked on the file's own word.
        exact = _with_familiar(serving, exact, got[model.familiar_key])
    for target, scale in model.scales.items():
        span = scale.high - scale.low
        for field in outputs.FIELDS:
            if (key := outputs.key(target, field)) not in keys:
                continue
            values = scale.measure(got[key]).astype("float64")
            excused = _check_output(serving, target, field, values, exact)
            if field != "probabilities":
                on_edge |= excused
            if field not in ("probabilities", "accepted"):
                gaps = np.abs(values - original[key])[~excused] / span
                difference = max(difference, float(gaps.max(initial=0)))
        key = outputs.key(target, "probabilities")
        moved = np.abs(np.cumsum(got[key] - original[key], axis=-1))[:count, :-1]
        distance = float(np.mean(moved @ np.diff(scale.values)) / span)
        mean_difference = max(mean_difference, distance)
        if not distance <= MEAN_TOLERANCES[precision]:
            advice = " Give more `representative` inputs, or use float16." * (precision == "int8")
            raise _disagreement(
                f"in {precision}, `{target}` moves by {distance:.2%} of its range on average, "
                f"and {MEAN_TOLERANCES[precision]:.2%} is allowed",
                advice,
            )
    return Agreement(difference, mean_difference, int(on_edge[:count].sum()), count)


def _check_flags(serving: Serving, got: named.Arrays, exact: named.Arrays) -> np.ndarray:
    """The examples on the edge of being familiar or of a decision, where the two may differ."""
    model, nearness = serving.model, {}
    strange = np.abs(exact[STRANGENESS] - 1) < _EDGE
    for target, found in serving.calibration.items():
        probabilities = exact[outputs.key(target, "probabilities")]
        for decision in found.decisions:
            doubt = probabilities @ decision.failing_shares(model.scales[target])
            nearness[decision.name] = np.abs(doubt - decision.limit) <= _EDGE * decision.limit
    on_edge = np.zeros(len(strange), bool)
    for key in model.flag_keys:
        differs = got[key] != exact[key]
        if (wrong := differs & ~(strange | nearness.get(key, False))).any():
            raise _disagreement(f"`{key}` differs on example {wrong.argmax() % (len(wrong) - 1)}")
        on_edge |= differs
    return on_edge


def _with_familiar(serving: Serving, exact: named.Arrays, familiar: np.ndarray) -> named.Arrays:
    result = exact | {serving.model.familiar_key: familiar}
    with serving.scope():
        for target in serving.model.targets:
            decoded = serving.model.decoder(target)(exact[outputs.key(target, "logits")], familiar)
            result |= {
                outputs.key(target, x): decoded[x].numpy() for x in ("lower", "upper", "accepted")
            }
    return result


def _check_output(
    serving: Serving, target: str, field: str, values: np.ndarray, exact: named.Arrays
) -> np.ndarray:
    """Which examples differ only because they sit on an edge. Any other difference is an error.

    An example is on an edge if the Keras decoder gives the file's value too, once the logits are
    nudged by as much as rounding could move them.
    """
    scale, key = serving.model.scales[target], outputs.key(target, field)
    unit = 1.0 if field in ("probabilities", "accepted") else scale.high - scale.low
    expected = exact[key].astype("float64")
    # Far from zero, float32's own steps can be wider than the tolerance.
    allowed = TOLERANCE * unit + 2 * np.spacing(np.abs(expected).max().astype("float32"))
    gaps = np.abs(values - expected).reshape(len(values), -1).max(axis=1)
    differs = ~(gaps <= allowed)
    rng = np.random.default_rng(0)
    for row in np.flatnonzero(differs):
        logits = exact[outputs.key(target, "logits")][row]
        noise = rng.normal(size=(_NUDGES, len(logits)))
        noise[:3] = np.array([[0], [1], [-1]])
        nudged = logits + noise * _LOGIT_ROUNDING * max(1.0, np.abs(logits).max())
        with serving.scope():
            near = serving.model.decoder(target)(nudged.astype("float32"))[field].numpy()
        low, high = near.min(axis=0) - allowed, near.max(axis=0) + allowed
        if not np.all((low <= values[row]) & (values[row] <= high)):
            raise _disagreement(
                f"`{key}` differs by {gaps[row] / unit:.2g} of its range on example "
                f"{row % (len(values) - 1)}, and {TOLERANCE:g} is allowed"
            )
    return differs


def _disagreement(what: str, advice: str = "") -> ExportError:
    return ExportError(
        f"The export disagrees with the Keras model: {what}. Nothing was replaced.{advice}"
    )
