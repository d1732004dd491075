"""Writes saved_model/ and model.tflite, and checks them against the Keras model.

Checking and quantizing use the images that the run was trained on.

usage: keras-poe export --model_dir=DIR [--quantize=float16|int8] [--output=FILE.tflite]
"""

import contextlib
import tempfile
from pathlib import Path

from absl import flags

from recipes import cli, console
from recipes.errors import UserError
from recipes.run_folder import RunFolder


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder of a finished run.", values, required=True)
    flags.DEFINE_enum("quantize", None, ["float16", "int8"], "By default, float32.", values)
    flags.DEFINE_string("output", None, "The TFLite file, in place of DIR/model.tflite.", values)
    flags.DEFINE_string("data", None, "Where the run's data is, if it has moved.", values)


def run(values: flags.FlagValues) -> None:
    folder = RunFolder(Path(values.model_dir).expanduser())
    config = folder.load_config()
    if values.data:
        config.data.path = str(Path(values.data).expanduser())
    console.load_tensorflow()
    from recipes.data import prepare
    from recipes.exporting import export_run

    model = folder.load_model()
    with (
        folder.locked(),
        contextlib.closing(prepare(config.data, Path(tempfile.gettempdir()))) as data,
    ):
        if values.quantize and data.fingerprint != folder.state["data_fingerprint"]:
            raise UserError(
                "The run's images or labels have changed, and quantized intervals must be "
                "calibrated on its own validation split. Pass the original data as --data."
            )
        output = Path(values.output).expanduser() if values.output else None
        for report in export_run(model, config, folder, data, values.quantize, output):
            print(report)


if __name__ == "__main__":
    cli.run_module("export")
