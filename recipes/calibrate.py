"""Fits a trained model's intervals again, and rewrites its exports. It keeps what is not given.

usage: keras-poe calibrate --model_dir=DIR [--data=new.csv] [--coverage=0.9] [--tolerable_error=4]
"""

from typing import Any

from absl import flags

from keras_poe.config import overrides
from keras_poe.run import Run
from recipes import cli, data_flags


def define(values: flags.FlagValues) -> None:
    data_flags.define(values, "A finished run.", "Labelled images that were not trained on.")
    flags.DEFINE_float(
        "coverage", None, "The chance that an interval holds its label.", flag_values=values
    )
    flags.DEFINE_string(
        "tolerable_error", None, "A mean error: 4, or pan=3,tilt=4. 0 for none.", values
    )


def run(values: flags.FlagValues) -> None:
    tolerable: Any = values.tolerable_error
    if tolerable is not None:
        by_target = "=" in tolerable
        tolerable = overrides.parse_params(tolerable if by_target else f"all={tolerable}")
        tolerable = tolerable if by_target else tolerable["all"]
    trained = Run(values.model_dir, data_flags.read_builder)
    trained.calibrate(values.data, values.coverage, tolerable, **data_flags.reading(values))


if __name__ == "__main__":
    cli.run_module("calibrate")
