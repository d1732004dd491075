"""Writes a row of predictions for each image, in input order.

An image that cannot be read gets its cause in an `error` column, and the command ends failing.

usage: keras-poe predict --model_dir=DIR_OR_TFLITE --data=CSV_OR_FOLDER --output=out.csv
           [--personalize=samples.csv]
"""

import os
from pathlib import Path

from absl import flags

from keras_poe import console, files
from keras_poe.data.manifest_file import write_csv
from keras_poe.errors import UserError
from keras_poe.evaluation.predictions import check_replaceable
from keras_poe.run import Run
from recipes import cli, data_flags

_MAX_LISTED = 10


def define(values: flags.FlagValues) -> None:
    model, data = "A finished run, or a .tflite file.", "A list of images, a folder, or an image."
    data_flags.define(values, model, data, required=True)
    flags.DEFINE_string("output", None, "The CSV file to write.", values, required=True)
    flags.DEFINE_bool("probabilities", False, "Add a column for each level's probability.", values)
    flags.DEFINE_string("personalize", None, "A few labelled images of the same person.", values)


def run(values: flags.FlagValues) -> None:
    source, output = Path(values.data).expanduser(), Path(values.output).expanduser()
    if source.is_file() and os.path.exists(output) and output.samefile(source):
        raise UserError(f"--output would overwrite {source}. Choose another file.")
    check_replaceable(output)
    trained = Run(values.model_dir)
    columns = trained.prediction_columns(
        source, values.probabilities, personalize=values.personalize, **data_flags.reading(values)
    )
    write_csv(output, columns)
    names, *_, errors = columns.values()
    (console.log.info if files.is_stream(output) else console.say)(
        f"Wrote {len(names):,} rows to {output}"
    )
    if failures := [
        f"\n  {name}: {error}" for name, error in zip(names, errors, strict=True) if error
    ]:
        raise UserError(
            f"{len(failures):,} of {len(names):,} rows have no prediction; the `error` column of "
            f"{output} gives each cause.{''.join(failures[:_MAX_LISTED])}"
        )


if __name__ == "__main__":
    cli.run_module("predict")
