"""What the `evaluation` settings promise, checked against the examples that will calibrate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_poe import decisions, risk
from keras_poe.config.experiment import EvaluationConfig
from keras_poe.data.cells import plain
from keras_poe.data.groups import by_column, columns_of, subjects_of
from keras_poe.data.manifest import Manifest
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.scale import Scale
from keras_poe.text import listed


def check_promises(
    evaluation: EvaluationConfig, examples: Examples, scales: Mapping[str, Scale]
) -> None:
    """Refuses, before training, what would otherwise fail after it."""
    tolerable = evaluation.tolerable_error
    if isinstance(tolerable, dict) and (unknown := [t for t in tolerable if t not in scales]):
        raise UserError(
            f"`evaluation.tolerable_error` names {unknown}, but the targets are {list(scales)}."
        )
    if evaluation.joint_metric == "angular_error" and len(scales) != 2:
        raise UserError(f"`angular_error` needs two targets, pitch and yaw. Received: {[*scales]}")
    grouping(evaluation, examples.manifest)
    for decision in decisions.parse(evaluation.decisions, scales):
        values = examples.values(scales)[decision.target]
        count = int((~decision.met(values[~np.isnan(values)], scales[decision.target])).sum())
        if count < risk.examples_to_bound(decision.risk):
            raise decisions.TooFew(decision, count)


def grouping(evaluation: EvaluationConfig, manifest: Manifest) -> dict[str, Any]:
    """The arguments `coverage_by` and `subjects` of `OrdinalRegressor.calibrate`."""
    subjects, name = subjects_of(manifest), evaluation.coverage_by
    if manifest.rendered:  # All are one program's work, and real pictures will be a new subject.
        subjects = np.zeros(len(manifest), int)
    if name in ("label", "average"):
        return {"coverage_by": name, "subjects": subjects}
    columns = columns_of(manifest)
    if not (found := [cells for key, cells in columns.items() if plain(key) == plain(name)]):
        raise UserError(
            f"`evaluation.coverage_by` must be `label`, `average` or a column of {manifest.origin}"
            f"{': ' * bool(columns)}{listed(list(columns))}. Received: {name!r}"
        )
    groups, names = by_column(found[0])
    return {"coverage_by": np.array(names)[groups], "subjects": subjects}
