"""Shows the named experiments.

usage: keras-poe list
"""

from absl import flags

from recipes import cli
from recipes.experiments import EXPERIMENTS


def define(values: flags.FlagValues) -> None:
    """It has no flags of its own."""


def run(values: flags.FlagValues) -> None:
    width = max(map(len, EXPERIMENTS)) + 2
    for name, experiment in EXPERIMENTS.items():
        print(f"{name:{width}}{experiment.summary}")


if __name__ == "__main__":
    cli.run_module("list")
