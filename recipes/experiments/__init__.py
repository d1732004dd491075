"""Named experiments. They are data, and importing them does not load TensorFlow."""

import difflib

from recipes.errors import UserError
from recipes.experiments import examples
from recipes.experiments.experiment import Experiment

EXPERIMENTS = {experiment.name: experiment for experiment in examples.EXPERIMENTS}


def get(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        nearest = difflib.get_close_matches(name, EXPERIMENTS, n=1, cutoff=0)[0]
        raise UserError(
            f"Unknown experiment `{name}`. Did you mean `{nearest}`? `keras-poe list` shows all."
        )
    return EXPERIMENTS[name]
