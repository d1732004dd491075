"""Experiments that need no data of the user's."""

from recipes.experiments.experiment import Experiment

ELPV = Experiment(
    "elpv",
    "Defect grades of solar cells, from real photographs. Needs the `elpv` extra.",
    {"data.builder": "elpv", "data.targets": ["grade"], "data.mirror": True},
)

EXPERIMENTS = (ELPV,)
