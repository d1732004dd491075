"""Named experiments and tables. They are data, and importing them does not load TensorFlow."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

from keras_poe.errors import UserError
from recipes.experiments import (
    examples,
    gaze,
    order,
    order_tables,
    plain,
    poe,
    poe_tables,
    pretraining,
)
from recipes.experiments.experiment import Experiment
from recipes.experiments.table import Table

_Named = TypeVar("_Named", Experiment, Table)

EXPERIMENTS: dict[str, Experiment] = {
    experiment.name: experiment
    for module in (gaze, examples, plain, poe, order, pretraining)
    for experiment in module.EXPERIMENTS
}
TABLES = {table.name: table for table in (*poe_tables.TABLES, *order_tables.TABLES)}


def get(name: str) -> Experiment:
    return _find("experiment", name, EXPERIMENTS)


def get_table(name: str) -> Table:
    return _find("table", name, TABLES)


def _find(kind: str, name: str, known: Mapping[str, _Named]) -> _Named:
    if name not in known:
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
        raise UserError(
            f"Unknown {kind} `{name}`. Did you mean `{nearest}`? `keras-poe list` shows all."
        )
    return known[name]
