"""Tests a trained model, and writes metrics.json and report.html.

usage: keras-poe evaluate --model_dir=DIR [--data=labels.csv] [--output_dir=DIR]
"""

import contextlib
import hashlib
import tempfile
from pathlib import Path

from absl import flags

from recipes import cli, console
from recipes.config import overrides
from recipes.errors import UserError
from recipes.run_folder import RunFolder


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("model_dir", None, "The folder of a finished run.", values, required=True)
    flags.DEFINE_string("data", None, "Labelled images; by default, the run's test split.", values)
    flags.DEFINE_string(
        "output_dir", None, "By default the run's folder; with --data, one inside it.", values
    )


def run(values: flags.FlagValues) -> None:
    folder = RunFolder(Path(values.model_dir).expanduser())
    config = overrides.override(folder.load_config(), {"runtime.report": True})
    if "training" not in folder.state:
        raise UserError(f"{folder.path} is not finished. Run its `train` command to the end.")
    console.load_tensorflow()
    from recipes.data import load_labelled, prepare
    from recipes.evaluation import results, seen

    model, scratch = folder.load_model(), Path(tempfile.gettempdir())
    output_dir, given = folder.path, values.data and Path(values.data).expanduser().absolute()
    if given and given != Path(config.data.path):
        config.data.path, config.data.targets = str(given), model.targets
        examples, notes = load_labelled(config.data, scratch, dict(model.scales))
        digest = hashlib.sha256(bytes(given)).hexdigest()[:6]
        output_dir = folder / "evaluations" / f"{given.stem}-{digest}"
    else:
        data = prepare(config.data, scratch)
        examples, notes = data.test, data.notes
        if data.fingerprint != folder.state["data_fingerprint"]:
            notes.append("The images or labels have changed since the model was trained.")
            output_dir = folder / "evaluations" / f"changed-{data.fingerprint[:6]}"
    if values.output_dir:
        output_dir = Path(values.output_dir).expanduser()
    with contextlib.closing(examples):
        unseen, more = seen.leave_out(folder, examples)
        for note in notes + more:
            console.log.info("%s", note)
        console.results(results.write(model, config, folder, unseen, notes + more, output_dir))
    print(f"metrics.json and report.html are in {output_dir}")


if __name__ == "__main__":
    cli.run_module("evaluate")
