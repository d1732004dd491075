"""Writes a row of predictions for each image, in input order.

An image that cannot be read gets its cause in an `error` column, and the command ends failing.

usage: keras-poe predict --model_dir=DIR --data=CSV_OR_FOLDER --output=out.csv
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import flags
from tqdm import tqdm

from recipes import cli, files, runners
from recipes.data import list_inputs, stream, text_cell
from recipes.errors import UserError
from recipes.run_folder import RunFolder

_MAX_LISTED = 10


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder of a finished run.", values, required=True)
    flags.DEFINE_string(
        "data", None, "A CSV with an `image` column, a folder, or an image.", values, required=True
    )
    flags.DEFINE_string("output", None, "The CSV file to write.", values, required=True)


def run(values: flags.FlagValues) -> None:
    folder, output = (
        RunFolder(Path(values.model_dir).expanduser()),
        Path(values.output).expanduser(),
    )
    config, inputs = folder.load_config(), list_inputs(values.data)
    for source in (Path(values.data).expanduser(), Path(config.data.path)):
        if output.exists() and source.is_file() and output.samefile(source):
            raise UserError(f"--output would overwrite {source}. Choose another file.")
    if output.is_dir():
        raise UserError(f"--output must be a file, and {output} is a folder.")
    runner = runners.load(folder, len(inputs))
    columns = _columns(runner)
    batches = stream(inputs, config.data, config.trainer.batch_size, runner.shapes)
    failures = []
    with (
        files.replacing(output) as partial,
        partial.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        rows = tqdm(_rows(runner, batches, columns), total=len(inputs), leave=False, disable=None)
        writer.writerow(["image", *map(text_cell, columns), "error"])
        for name, cells, problem in rows:
            cells = [text_cell(cell) if isinstance(cell, str) else cell for cell in cells]
            writer.writerow([text_cell(name), *cells, text_cell(problem or "")])
            failures += [f"{name}: {problem}"] if problem else []
    print(f"Wrote {len(inputs):,} rows to {output}")
    if failures:
        listed = "".join(f"\n  {failure}" for failure in failures[:_MAX_LISTED])
        raise UserError(
            f"{len(failures):,} of {len(inputs):,} rows have no prediction; the `error` column of "
            f"{output} gives each cause.{listed}"
        )


def _columns(runner: runners.Runner) -> list[str]:
    """An uncalibrated model's bounds are there too, and stay empty."""
    usual = [f"{t}{end}" for t in runner.targets for end in ("", "_std", "_lower", "_upper")]
    return usual + [f"{t}_accepted" for t in runner.targets if f"{t}_accepted" in runner.keys]


def _rows(
    runner: runners.Runner, batches: Iterator[Any], columns: list[str]
) -> Iterator[tuple[str, list[Any], str | None]]:
    for names, inputs, problems in batches:
        named = inputs if isinstance(inputs, dict) else {"image": inputs}
        result = runner.run(named)
        for row, (name, problem) in enumerate(zip(names, problems, strict=True)):
            cells = [None if problem or key not in result else result[key][row] for key in columns]
            yield name, cells, problem


if __name__ == "__main__":
    cli.run_module("predict")
