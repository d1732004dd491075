"""Writes model.tflite and saved_model/, and checks them against the Keras model.

Only int8 needs the images that the run was trained and calibrated on.

usage: keras-poe export --model_dir=DIR [--quantize=float16|int8] [--output=FILE.tflite]
"""

from absl import flags

from keras_poe.run import Run
from recipes import cli, data_flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder of a finished run.", values, required=True)
    flags.DEFINE_enum("quantize", None, ["float16", "int8"], "By default, float32.", values)
    flags.DEFINE_string("output", None, "The TFLite file, in place of DIR/model.tflite.", values)
    flags.DEFINE_string("data", None, "Where the run's data is, if it has moved.", values)
    data_flags.define_image_dir(values)


def run(values: flags.FlagValues) -> None:
    trained = Run(values.model_dir, data_flags.read_builder)
    trained.export(values.quantize, values.output, table=values.data, image_dir=values.image_dir)


if __name__ == "__main__":
    cli.run_module("export")
