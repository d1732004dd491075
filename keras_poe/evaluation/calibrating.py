"""Calibrating a run's model on decoded examples."""

import warnings
from collections.abc import Mapping
from typing import Any

from keras_poe import calibration
from keras_poe.config.experiment import EvaluationConfig
from keras_poe.console import log
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.models import OrdinalRegressor, calibrating
from keras_poe.runtime.arrays import BATCH_SIZE
from keras_poe.scale import Scale

# By target, `(coverage, price)` for the report's curve of promised against actual coverage.
# The first is the model's own.
Prices = dict[str, list[tuple[float, float]]]

_CURVE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_CURVE_EXAMPLES = 5_000


def check_settings(evaluation: EvaluationConfig, scales: Mapping[str, Scale]) -> None:
    """Refuses, before training, what would otherwise fail after it."""
    tolerable = evaluation.tolerable_error
    if isinstance(tolerable, dict) and (unknown := [t for t in tolerable if t not in scales]):
        raise UserError(
            f"`evaluation.tolerable_error` names {unknown}, but the targets are {list(scales)}."
        )
    if evaluation.joint_metric == "angular_error" and len(scales) != 2:
        raise UserError(f"`angular_error` needs two targets, pitch and yaw. Received: {[*scales]}")


def calibrate(
    model: OrdinalRegressor, examples: Examples, evaluation: EvaluationConfig, must: bool = True
) -> Prices:
    """Labels beyond the scale count as misses. Unless it `must`, it passes over what it cannot."""
    prices: Prices = {}
    for target, held in calibrating.collect(
        model, examples.batches(BATCH_SIZE, model.scales)
    ).items():
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                promises = evaluation.coverage, evaluation.tolerable_error
                found = calibrating.fit(model, {target: held}, *promises)[target]
        except UserError as error:
            if must:
                raise
            log.warning("`%s` is not calibrated, and has no intervals. %s", target, error)
            continue
        for warning in (w for w in caught if w.category is UserWarning):
            log.warning("`%s`: %s", target, warning.message)
        model.decoder(target).set_calibration(found)
        prices[target] = [(found.coverage, found.price), *_curve(model, target, held)]
    return prices


def _curve(model: OrdinalRegressor, target: str, held: calibrating.HeldOut) -> list[Any]:
    some = slice(None, None, 1 + len(held.values) // _MAX_CURVE_EXAMPLES)
    decoded, values = model.decoder(target)(held.logits[some]), held.values[some]
    arguments = decoded["probabilities"], decoded["prediction"], values, model.scales[target]
    return [
        (coverage, calibration.fit_price(*arguments, coverage))
        for coverage in _CURVE
        if coverage != model.calibration[target].coverage
        and calibration.examples_needed(coverage) <= len(values)
    ]
