"""Shows the named experiments with their published scores, and the tables that `sweep` fills.

usage: keras-poe list
"""

import itertools

from absl import flags

from recipes import cli
from recipes.experiments import EXPERIMENTS, TABLES
from recipes.sweeps import text


def define(values: flags.FlagValues) -> None:
    """It has no flags of its own."""


def run(values: flags.FlagValues) -> None:
    for title, members in itertools.groupby(EXPERIMENTS.values(), lambda e: e.group):
        rows = []
        for experiment in members:
            scores = ", ".join(
                f"{text.heading(metric)} {text.figure(metric, score, published=True)}"
                for metric, score in experiment.published.items()
                if "/" not in metric
            )
            rows.append(["", experiment.name, experiment.summary, scores and f"paper: {scores}"])
        print(f"{title}\n{text.aligned(rows)}\n")
    print("Tables, for `keras-poe sweep --table=NAME`")
    print(text.aligned([["", name, table.title] for name, table in TABLES.items()]))


if __name__ == "__main__":
    cli.run_module("list")
