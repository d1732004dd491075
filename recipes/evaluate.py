"""Tests a trained model, and writes metrics.json, predictions.csv and report.html.

usage: keras-poe evaluate --model_dir=DIR_OR_TFLITE [--data=labels.csv] [--output_dir=DIR]
"""

from absl import flags

from keras_poe.run import Run
from recipes import cli, data_flags


def define(values: flags.FlagValues) -> None:
    model, data = (
        "A finished run, or a .tflite file.",
        "Labelled images; by default, the run's test split.",
    )
    data_flags.define(values, model, data)
    flags.DEFINE_string(
        "output_dir", None, "By default the run's folder; with --data, one inside it.", values
    )
    flags.DEFINE_bool("probabilities", False, "Add a column for each level's probability.", values)


def run(values: flags.FlagValues) -> None:
    trained = Run(values.model_dir, data_flags.read_builder)
    trained.evaluate(
        values.data, values.output_dir, values.probabilities, **data_flags.reading(values)
    )


if __name__ == "__main__":
    cli.run_module("evaluate")
