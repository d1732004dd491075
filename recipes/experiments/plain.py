"""Public data sets on the project's own defaults."""

from recipes.experiments.experiment import Experiment

EXPERIMENTS = (
    Experiment(
        "utkface",
        "Age from UTKFace's aligned faces.",
        {"data.builder": "utkface", "data.targets": ["age"], "data.mirror": True},
    ),
    Experiment(
        "pointing04",
        "Head pan and tilt from Pointing'04, in five folds by person.",
        {
            "data.builder": "pointing04",
            "data.targets": ["pan", "tilt"],
            "data.mirror": True,
            "data.mirror_negates": ["pan"],
        },
    ),
)
