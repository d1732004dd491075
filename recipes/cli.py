"""The `keras-poe` command. Each sub-command is a module with `define` and `run`."""

import difflib
import importlib
import os
import sys
from collections.abc import Sequence

from absl import flags

from keras_poe import console
from keras_poe.errors import UserError

COMMANDS = {
    "list": "Show the named experiments.",
    "train": "Train, calibrate, test and export a model.",
    "evaluate": "Test a trained model, and write its report.",
    "calibrate": "Fit a trained model's intervals again, for new images or a new promise.",
    "predict": "Write a trained model's predictions to a CSV file.",
    "export": "Write a trained model as SavedModel and TFLite.",
    "gaze": "Write where a person looks, in images, a video or a camera's frames.",
    "fetch": "Get the face models, for `gaze` and `data.crop=face`.",
    "sweep": "Run folds, seeds, methods or an ablation, and compare them.",
}
_HELP = ("--help", "-h", "-help", "--helpfull", "--helpshort")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        _run(name, arguments)
        sys.stdout.flush()
    except (UserError, flags.Error) as error:
        print(console.printable(f"error: {error}"), file=sys.stderr)
        return 1
    except MemoryError:
        print("error: There is not enough memory. Use smaller images or batches.", file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader has left, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def run_module(name: str) -> None:
    """For `python -m recipes.NAME`."""
    sys.exit(main([name, *sys.argv[1:]]))


def _run(name: str, arguments: list[str]) -> None:
    if name in (*_HELP, "help"):
        print("usage: keras-poe COMMAND [--flag=value ...]\n")
        print("".join(f"  {command:11}{text}\n" for command, text in COMMANDS.items()))
        print("`keras-poe COMMAND --help` lists a command's flags.")
        return
    if name not in COMMANDS:
        nearest = difflib.get_close_matches(name, COMMANDS, n=1, cutoff=0)[0]
        raise UserError(f"Unknown command `{name}`. Did you mean `{nearest}`?")
    command, values = importlib.import_module(f"recipes.{name}"), flags.FlagValues()
    command.define(values)
    flags.DEFINE_bool("verbose", False, "Show the frameworks' own messages.", values)
    if any(argument in _HELP for argument in arguments):
        print(command.__doc__)
        for flag in map(values.__getitem__, values):
            print(f"  --{flag.name:17}{flag.help.splitlines()[0].rstrip(';')}")
        return
    values.set_gnu_getopt()
    if extra := values(["keras-poe", *arguments])[1:]:
        raise UserError(f"Unexpected argument `{extra[0]}`. Flags are written as --name=value.")
    console.start(values.verbose)
    command.run(values)
