"""Calibrating a run's model on decoded examples."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from keras_poe import decisions, intervals, risk
from keras_poe.config.experiment import EvaluationConfig
from keras_poe.console import log
from keras_poe.data.groups import subjects_of
from keras_poe.data.promises import grouping
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.models import OrdinalRegressor, calibrating, sampling, surveying
from keras_poe.runtime.arrays import BATCH_SIZE

# By target, the fields of a `Rule` for each point of the report's curve of promised against
# actual coverage. The first is the model's own.
Prices = dict[str, list[tuple[Any, ...]]]

_CURVE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_MAX_CURVE_EXAMPLES = 5_000


def survey(model: OrdinalRegressor, train: Examples) -> None:
    """Fits what is familiar, and the embedding's variance, to a sample of the training examples."""
    sample = train.subset(np.sort(train.sample(sampling.SIZE)))
    surveying.survey(model, sample.plain(np.arange(len(sample))), subjects_of(sample.manifest))


def calibrate(
    model: OrdinalRegressor, examples: Examples, evaluation: EvaluationConfig, must: bool = True
) -> Prices:
    """Labels beyond the scale count as misses. Unless it `must`, it passes over what it cannot."""
    promises = calibrating.Promises(
        evaluation.coverage,
        evaluation.tolerable_error,
        decisions=decisions.parse(evaluation.decisions, model.scales),
        **grouping(evaluation, examples.manifest),
    )
    batches = calibrating.surveyed(model, examples.batches(BATCH_SIZE, model.scales))
    held_out, found = calibrating.collect(model, batches), {}
    for target in model.targets:
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", UserWarning)
                found[target] = _fit(model, held_out, promises, target, must)
        except UserError as error:
            if must:
                raise
            log.warning("`%s` is not calibrated, and has no intervals. %s", target, error)
        for warning in (w for w in caught if w.category is UserWarning):
            log.warning("`%s`: %s", target, warning.message)
    model.set_calibration(found, calibrating.familiar(model, held_out, promises.subjects))
    return {
        target: [
            dataclasses.astuple(x) for x in (own.rule, *_curve(model, target, held_out, promises))
        ]
        for target, own in found.items()
    }


def _fit(model: OrdinalRegressor, held_out: Any, promises: Any, target: str, must: bool) -> Any:
    """A decision that the subjects turn out too few for must not cost a run its intervals."""
    try:
        return calibrating.fit(model, held_out, promises, target)
    except decisions.TooFew as error:
        if must:
            raise
        log.warning("%s The model has no such output until then.", error)
        others = [decision for decision in promises.decisions if decision.name != error.name]
        return _fit(model, held_out, dataclasses.replace(promises, decisions=others), target, must)


def _curve(
    model: OrdinalRegressor,
    target: str,
    held_out: calibrating.HeldOut,
    promises: calibrating.Promises,
) -> list[intervals.Rule]:
    values, by = held_out.values[target], promises.coverage_by
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: 1 + len(rows) // _MAX_CURVE_EXAMPLES]
    decoded = model.decoder(target)(held_out.logits[target][rows])
    given = decoded["probabilities"], decoded["prediction"], values[rows], model.scales[target]
    how = (
        by if isinstance(by, str) else by[rows],
        risk.numbered(promises.subjects, len(values))[rows],
    )
    with warnings.catch_warnings(action="ignore"):
        return [
            intervals.fit(*given, coverage, *how)
            for coverage in _CURVE
            if coverage != model.calibration[target].coverage
            and intervals.examples_needed(coverage) <= len(rows)
        ]
