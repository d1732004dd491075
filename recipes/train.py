"""Trains, calibrates, tests and exports a model. The same command resumes a stopped run.

usage: keras-poe train --data=labels.csv --targets=age --model_dir=DIR [--image_dir=DIR]
       keras-poe train --experiment=NAME --model_dir=DIR [--params_override=trainer.epochs=5]
"""

from absl import flags

from keras_poe.run import train_config
from recipes import cli, config_flags, data_flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder for the run's files.", values, required=True)
    config_flags.define(values)


def run(values: flags.FlagValues) -> None:
    train_config(config_flags.resolve(values), values.model_dir, None, data_flags.read_builder)


if __name__ == "__main__":
    cli.run_module("train")
