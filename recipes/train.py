"""Trains, calibrates, tests and exports a model. The same command resumes a stopped run.

usage: keras-poe train --data=labels.csv --targets=age --model_dir=DIR
       keras-poe train --experiment=NAME --model_dir=DIR [--params_override=trainer.epochs=5]
"""

from pathlib import Path

from absl import flags

from recipes import cli, console
from recipes.config import flags as config_flags
from recipes.run_folder import RunFolder


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder for the run's files.", values, required=True)
    config_flags.define(values)


def run(values: flags.FlagValues) -> None:
    config, folder = config_flags.resolve(values), RunFolder(Path(values.model_dir).expanduser())
    folder.check(config)
    console.load_tensorflow()
    from recipes.training.driver import train

    if metrics := train(config, folder.path):
        console.results(metrics)
        print(f"The model and its results are in {folder.path}")


if __name__ == "__main__":
    cli.run_module("train")
