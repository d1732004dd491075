"""Commands in processes of their own, forked from one that has done the slow imports."""

import multiprocessing
import os
import sys

from recipes import cli

_CAN_FORK = "forkserver" in multiprocessing.get_all_start_methods()
_CONTEXT = multiprocessing.get_context("forkserver" if _CAN_FORK else "spawn")


def fork(arguments, output, **environment):
    """Starts a command, which prints to the file `output`."""
    _CONTEXT.set_forkserver_preload(["tests.recipes.preloaded"])
    process = _CONTEXT.Process(target=_run, args=(arguments, output, environment), daemon=True)
    process.start()
    return process


def _run(arguments, output, environment):
    os.environ.update(environment)
    with open(output, "wb") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.exit(cli.main(arguments))
