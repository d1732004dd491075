"""Calibrating a run's model on its validation split."""

import logging
from collections.abc import Mapping

import keras_poe as poe
from keras_poe import calibration
from keras_poe.models import outputs
from recipes.config.experiment import ExperimentConfig
from recipes.data import Examples
from recipes.errors import UserError
from recipes.training.batches import plain_batches
from recipes.training.inference import collect

log = logging.getLogger(__name__)

# By target, `(coverage, price)` for the report's curve of promised against actual coverage.
Prices = dict[str, list[tuple[float, float]]]

_CURVE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_CURVE_EXAMPLES = 5_000


def check_settings(config: ExperimentConfig, scales: Mapping[str, poe.Scale]) -> None:
    """Refuses, before training, what would otherwise fail after it."""
    evaluation = config.evaluation
    tolerable = evaluation.tolerable_error
    if isinstance(tolerable, dict) and (unknown := [t for t in tolerable if t not in scales]):
        raise UserError(
            f"`evaluation.tolerable_error` names {unknown}, but the targets are {list(scales)}."
        )
    if evaluation.joint_metric == "angular_error" and len(scales) != 2:
        raise UserError(f"`angular_error` needs two targets, pitch and yaw. Received: {[*scales]}")


def calibrate(model: poe.OrdinalRegressor, examples: Examples, config: ExperimentConfig) -> Prices:
    """Unlike `model.calibrate`, it takes labels beyond the training range, as misses."""
    coverage, tolerable = config.evaluation.coverage, config.evaluation.tolerable_error
    if len(examples) < (needed := calibration.examples_needed(coverage)):
        log.warning(
            "The model is not calibrated and gives no intervals: a coverage of %g needs %d "
            "validation examples, and there are %d.",
            *(coverage, needed, len(examples)),
        )
        return {}
    keys = {target: outputs.key(target, "logits") for target in model.targets}
    logits = collect(model.run_batch, plain_batches(examples, config), list(keys.values()))
    prices: Prices = {}
    for target, scale in model.scales.items():
        decoder, own, values = model.decoder(target), logits[keys[target]], examples.labels[target]
        error = tolerable.get(target) if isinstance(tolerable, dict) else tolerable
        found = decoder.fit_calibration(own, values, coverage, error)
        decoder.set_calibration(found)
        some = slice(None, None, 1 + len(values) // _MAX_CURVE_EXAMPLES)
        decoded, values = decoder(own[some]), values[some]
        prices[target] = [(coverage, found.price)] + [
            (
                c,
                calibration.fit_price(
                    decoded["probabilities"], decoded["prediction"], values, scale, c
                ),
            )
            for c in _CURVE
            if c != coverage and calibration.examples_needed(c) <= len(values)
        ]
    return prices
